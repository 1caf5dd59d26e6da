"""Keeps the change feed short. A process of its own, because encoding a large snapshot would hold the agents' GIL."""

import logging
import os
import select
import subprocess
import sys

import msgspec

from fyke_core.errors import FykeError
from fyke_core.live.replica import compact_feed
from fyke_core.messages import configure_logging
from fyke_core.settings import Settings
from fyke_core.stores import open_store

logger = logging.getLogger("fyke.stream")
CHECK_SECONDS, SECONDS_AFTER_FAILURE = 1, 10


class Compactor:
    """The process ends when its input closes, and so with this one, however that ends."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._process: subprocess.Popen[bytes] | None = None

    def keep_running(self) -> None:
        if self._process is None or self._process.poll() is not None:
            command = [sys.executable, "-P", "-m", __name__]  # -P: the working folder mustn't shadow a module
            self._process = subprocess.Popen(command, stdin=subprocess.PIPE, process_group=0)  # out of Ctrl-C's reach
            assert self._process.stdin
            self._process.stdin.write(msgspec.json.encode(self._settings) + b"\n")
            self._process.stdin.flush()


def _main() -> None:
    os.nice(5)  # behind the agents, but not starved by them
    settings, pause = msgspec.json.decode(sys.stdin.buffer.readline(), type=Settings), CHECK_SECONDS
    configure_logging()
    store = open_store(settings)
    while not select.select([sys.stdin], [], [], pause)[0]:
        try:
            compact_feed(store, settings)
            pause = CHECK_SECONDS
        except FykeError as error:
            logger.warning("can't compact the change feed: %s", error)
            pause = SECONDS_AFTER_FAILURE


if __name__ == "__main__":
    _main()
