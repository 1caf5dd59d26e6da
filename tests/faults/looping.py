import threading
from abc import ABC, abstractmethod
from contextlib import contextmanager


class Loop(ABC):
    """Calls `step` in a thread, with a pause between calls, for as long as its `with` block lasts."""

    pause = 0.0

    @abstractmethod
    def step(self): ...

    def __enter__(self):
        self._ending, self._turn, self._error = threading.Event(), threading.Lock(), None
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._ending.set()
        self._thread.join()
        self.check()

    def check(self):
        if self._error:
            raise self._error

    @contextmanager
    def held(self):
        with self._turn:
            yield

    def _run(self):
        try:
            while not self._ending.wait(self.pause):
                with self._turn:
                    self.step()
        except Exception as error:
            self._error = error
