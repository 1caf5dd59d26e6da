"""Logging for long-running commands: readable on a terminal, JSON lines anywhere else, and free of secrets."""

import json
import logging
import re
import sys
from collections.abc import Iterable
from datetime import UTC, datetime

REPEAT_SECONDS = 10
_URL_PASSWORD = re.compile(r"(://[^/:@\s]*:)\S*(?=@)|([?&]password=)[^&\s]*")
_STANDARD_FIELDS = {*vars(logging.makeLogRecord({})), "message", "asctime", "color_message"}


def redacted(text: str, secrets: Iterable[str] = ()) -> str:
    """The text without these secrets, and without the passwords in its URLs."""
    for secret in secrets:
        text = text.replace(secret, "***")
    return _URL_PASSWORD.sub(r"\1\2***", text)


class _Formatter(logging.Formatter):
    def __init__(self, secrets: list[str], as_json: bool) -> None:
        super().__init__("%(asctime)s %(levelname)s %(message)s", "%H:%M:%S")
        self._secrets, self._as_json = secrets, as_json

    def format(self, record: logging.LogRecord) -> str:
        if not self._as_json:
            return redacted(super().format(record), self._secrets)
        told = {name: value for name, value in vars(record).items() if name not in _STANDARD_FIELDS}
        told["message"] = record.getMessage()
        if record.exc_info:
            told["exception"] = self.formatException(record.exc_info)
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "pid": record.process,
        }
        for name, value in told.items():
            line[name] = value if isinstance(value, int | None) else redacted(str(value), self._secrets)
        return json.dumps(line)


class _Repeats(logging.Filter):
    """Thins out the Kafka clients' messages. While a broker is away, they repeat one hundreds of times a second."""

    def __init__(self) -> None:
        super().__init__()
        self._told: dict[tuple[str, int], float] = {}

    def filter(self, record: logging.LogRecord) -> bool:
        if record.name.startswith(("kafka", "aiokafka")):
            place = record.pathname, record.lineno
            if record.created < self._told.get(place, 0) + REPEAT_SECONDS:
                return False
            self._told[place] = record.created
        return True


def configure_logging(secrets: Iterable[str | None] = ()) -> None:
    """Send Fyke's messages, and libraries' warnings, to standard error. A record's `extra` becomes JSON fields."""
    handler = logging.StreamHandler()
    longest_first = sorted(filter(None, secrets), key=len, reverse=True)  # one may contain another
    handler.setFormatter(_Formatter(longest_first, as_json=not sys.stderr.isatty()))
    handler.addFilter(_Repeats())
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("fyke").setLevel(logging.INFO)
    logging.captureWarnings(True)
