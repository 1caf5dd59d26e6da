"""Progress bars on a terminal; one line a step elsewhere."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich import progress
from rich.console import Console


class Progress:
    def __init__(self, shown: bool = False) -> None:
        self._console = Console(stderr=True, quiet=not shown, markup=False, highlight=False, soft_wrap=True)
        columns = progress.TextColumn("{task.description}", markup=False), progress.BarColumn()
        times = progress.TaskProgressColumn(), progress.TimeElapsedColumn()
        hidden = not (shown and self._console.is_terminal)
        self._bars = progress.Progress(*columns, *times, console=self._console, transient=True, disable=hidden)

    def say(self, line: str) -> None:
        self._console.print(line)

    @contextmanager
    def task(self, title: str) -> Iterator[Callable[[float], None]]:
        """Gives a function that takes the share done, from 0 to 1. Tasks may nest."""
        started, task = time.perf_counter(), self._bars.add_task(title, total=1)
        self._bars.start()
        try:
            yield lambda share: self._bars.update(task, completed=share)
        finally:
            self._bars.remove_task(task)
            if not self._bars.tasks and not self._bars.disable:
                self._bars.stop()
        self.say(f"{title}: {time.perf_counter() - started:.1f} s")
