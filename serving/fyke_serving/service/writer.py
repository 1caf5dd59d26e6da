"""Group commit: what arrives during one durable write makes up the next."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from fyke_core.errors import Unavailable
from fyke_serving.service.reader import settle


class Writer[Entry]:
    def __init__(self, write: Callable[[list[Entry]], None]) -> None:
        """`write` blocks, so it runs in a thread of its own. It must be safe to repeat."""
        self._write = write
        self._thread = ThreadPoolExecutor(1, "fyke-write")
        self._waiting: list[tuple[list[Entry], asyncio.Future[None]]] = []
        self._draining: asyncio.Task[None] | None = None

    def write(self, entries: list[Entry]) -> asyncio.Future[None]:
        future = asyncio.get_running_loop().create_future()
        self._waiting.append((entries, future))
        if self._draining is None:
            self._draining = asyncio.create_task(self._drain())
        return future

    async def _drain(self) -> None:
        while self._waiting:
            group, self._waiting = self._waiting, []
            error = await self._attempt([entry for entries, _ in group for entry in entries])
            # Unless the store is down, the fault may lie with one caller, who mustn't fail the others.
            one_by_one = error is not None and len(group) > 1 and not isinstance(error, Unavailable)
            for entries, future in group:
                settle(future, await self._attempt(entries) if one_by_one else error)
        self._draining = None

    async def _attempt(self, entries: list[Entry]) -> Exception | None:
        try:
            await asyncio.get_running_loop().run_in_executor(self._thread, self._write, entries)
        except OSError as error:
            return Unavailable(f"the events can't be stored: {error}")
        except Exception as error:
            return error
        return None
