"""Makes one user's marking requests take turns, across all the workers of a host."""

import asyncio
import fcntl
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from weakref import WeakValueDictionary

from fyke_core.ids import key_of

RETRY_SECONDS = 0.001


class Turns:
    """A user is one byte of a file that the workers share. The system frees a killed worker's bytes."""

    def __init__(self, shared: Path) -> None:
        self._file = os.open(shared / "turns", os.O_CREAT | os.O_WRONLY, 0o600)
        self._locks: WeakValueDictionary[int, asyncio.Lock] = WeakValueDictionary()

    @asynccontextmanager
    async def of(self, user: str) -> AsyncIterator[None]:
        byte = key_of(user) % 2**62
        # A file lock belongs to the whole process, so this worker's own requests queue first.
        async with self._locks.setdefault(byte, asyncio.Lock()):
            while not self._try_lock(byte):
                await asyncio.sleep(RETRY_SECONDS)
            try:
                yield
            finally:
                fcntl.lockf(self._file, fcntl.LOCK_UN, 1, byte)

    def _try_lock(self, byte: int) -> bool:
        try:
            fcntl.lockf(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, byte)
        except BlockingIOError, PermissionError:
            return False
        return True
