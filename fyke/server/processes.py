"""Child processes that end with the server, even if it is killed: each waits for the end of a pipe that it holds."""

import logging
import os
import select
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Mapping, Sequence

from fyke_core.errors import FykeError

logger = logging.getLogger("fyke.serve")

RESTART_SECONDS = 1
_KEEP_RUNNING = 'while :; do nice -n 19 "$@"; sleep 60; done </dev/null >&2 & read -r _; kill -KILL 0'


def start_in_background(command: Sequence[str], environment: Mapping[str, str]) -> subprocess.Popen[bytes]:
    """Keep a command running at low priority. Closing the result's `stdin` ends it and all that it started."""
    return subprocess.Popen(
        ["sh", "-c", _KEEP_RUNNING, "sh", *command],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        env=environment,
        process_group=0,
    )


class Workers:
    """Forked copies of this process, which has no threads and has loaded nothing heavy. One that dies is replaced."""

    def __init__(self, work: Callable[[Callable[[], None]], None]) -> None:
        """`work` takes the function to call once it is listening."""
        self._work = work
        self._lifeline, self._lifeline_end = os.pipe()
        self._pids: set[int] = set()

    def run(self, count: int, on_listening: Callable[[], None]) -> None:
        """Returns after SIGTERM or SIGINT, once the workers have finished their requests."""
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        try:
            for reports in [self._start() for _ in range(count)]:
                if failure := _failure(reports):
                    raise FykeError(failure)
            on_listening()
            while True:
                time.sleep(RESTART_SECONDS)
                self._pids = {pid for pid in self._pids if not os.waitpid(pid, os.WNOHANG)[0]}
                if len(self._pids) < count:
                    logger.error("a serving worker died; starting another")
                    if failure := _failure(self._start()):
                        logger.error("%s", failure)
        except KeyboardInterrupt:
            pass
        finally:
            os.close(self._lifeline_end)
            for pid in self._pids:
                os.waitpid(pid, 0)

    def _start(self) -> int:
        """Returns the pipe on which the worker says how its start went."""
        reports, reports_end = os.pipe()
        if pid := os.fork():
            self._pids.add(pid)
            os.close(reports_end)
            return reports

        def report(text: str = "") -> None:
            os.write(reports_end, text.encode() + b"\n")

        try:
            os.close(self._lifeline_end)
            os.setpgid(0, 0)  # Ctrl-C reaches only the parent, or it would count twice and cut requests short
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
            threading.Thread(target=self._end_with_parent, daemon=True).start()
            self._work(report)
        except (FykeError, OSError) as error:
            report(str(error))
        except Exception:
            logger.exception("a serving worker failed")
        finally:
            sys.stderr.flush()
            os._exit(0)  # without unwinding into the parent's clean-up

    def _end_with_parent(self) -> None:
        select.select([self._lifeline], [], [])
        os.kill(os.getpid(), signal.SIGTERM)


def _failure(reports: int) -> str:
    """Waits until a worker listens or gives up."""
    with os.fdopen(reports) as pipe:
        return (pipe.readline() or "a serving worker ended as it started").strip()
