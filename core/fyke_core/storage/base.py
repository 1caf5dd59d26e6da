"""The few things that a folder and an object store can both do. The log and the shelf ask for nothing more."""

import fcntl
import secrets
import time
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

STALE_DRAFT_SECONDS = 3600


class Storage(ABC):
    """Named files that appear whole. There is no rename, and no lock between hosts.

    A missing file raises FileNotFoundError. `folder` is on this host: the files themselves, or a place for copies.
    """

    def __init__(self, address: str, folder: Path) -> None:
        self.address, self.folder = address, folder

    @abstractmethod
    def names(self) -> list[str]:
        """Sorted paths of all files, at any depth. One that is added or removed meanwhile may be left out."""

    @abstractmethod
    def read(self, name: str) -> bytes: ...

    @abstractmethod
    def open(self, name: str) -> IO[bytes]:
        """A file on this host that stays readable when the name is removed."""

    @abstractmethod
    def put(self, name: str, file: Path) -> None:
        """Store a file from under `folder`, durably and all at once. It may be moved."""

    @abstractmethod
    def fetch(self, name: str) -> None:
        """Make `folder / name` the same as the stored file."""

    @abstractmethod
    def remove(self, names: Iterable[str]) -> None:
        """In this order. A file that is gone already is no error."""

    def write(self, name: str, body: bytes) -> None:
        with self.draft() as draft:
            draft.write_bytes(body)
            self.put(name, draft)

    @contextmanager
    def draft(self) -> Iterator[Path]:
        """A path to write a file at, before it is stored."""
        self.remove_stale_drafts()
        (self.folder / "drafts").mkdir(parents=True, exist_ok=True)
        path = self.folder / "drafts" / f"{secrets.token_hex(8)}.draft"
        try:
            yield path
        finally:
            path.unlink(missing_ok=True)

    def remove_stale_drafts(self) -> None:
        """What a killed writer left. Another may be finishing its draft right now."""
        for draft in self.folder.glob("drafts/*.draft"):
            with suppress(FileNotFoundError):
                if draft.stat().st_mtime < time.time() - STALE_DRAFT_SECONDS:
                    draft.unlink()


@contextmanager
def turn(lock: Path) -> Iterator[None]:
    """Waits for this host's other holders of the lock file."""
    lock.parent.mkdir(parents=True, exist_ok=True)
    with lock.open("w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield
