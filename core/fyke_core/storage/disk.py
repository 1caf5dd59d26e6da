"""Storage in a folder. It doesn't go through fsspec, whose local writes are neither atomic nor synced."""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import IO

from fyke_core.storage.base import Storage


class Disk(Storage):
    def names(self) -> list[str]:
        walk = os.walk(self.address, onerror=_raise_unless_gone)
        return sorted(f"{folder}/{name}"[len(self.address) + 1 :] for folder, _, names in walk for name in names)

    def read(self, name: str) -> bytes:
        with self.open(name) as file:
            return file.read()

    def open(self, name: str) -> IO[bytes]:
        return open(f"{self.address}/{name}", "rb", buffering=0)  # noqa: PTH123 (on each embedded request)

    def put(self, name: str, file: Path) -> None:
        path = Path(self.address, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        _sync(file)
        file.replace(path)
        for folder in Path(name).parents:
            _sync(self.address / folder)

    def fetch(self, name: str) -> None:
        """It is there already."""

    def remove(self, names: Iterable[str]) -> None:
        for name in names:
            Path(self.address, name).unlink(missing_ok=True)
            for folder in Path(name).parents[:-1]:
                with suppress(OSError):  # unless it is empty
                    (self.address / folder).rmdir()
        _sync(Path(self.address))


def _raise_unless_gone(error: OSError) -> None:
    if not isinstance(error, FileNotFoundError):
        raise error


def _sync(path: Path) -> None:
    """Make a file, or a folder's entries, survive a power cut."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
