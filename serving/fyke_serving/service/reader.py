"""The event loop's way to the recaller: many requests to one read of the store, and none while the store is down."""

import asyncio
import logging
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from fyke_core.api import ListRequest, Result
from fyke_core.errors import BadInput, FykeError, Unavailable
from fyke_core.live.replica import Live
from fyke_serving.recaller import Recaller

logger = logging.getLogger("fyke.serve")
Seen = TypeVar("Seen")

REQUESTS_PER_READ = 64  # past this a round trip's cost is no longer felt, and the first answers would wait for the last
POLL_SECONDS = 0.1
STALE_SECONDS = 5

_Asked = tuple[ListRequest, bool, asyncio.Future[Result]]


class Reader:
    """Only the loop's thread uses the recaller. A dead store holds it up once, for the store's short time-out."""

    def __init__(self, recaller: Recaller, load_live: Callable[[], Live]) -> None:
        """`load_live` reads the shared state afresh, with patience enough for any size."""
        self._recaller, self._load_live = recaller, load_live
        self._waiting: list[_Asked] = []
        self._thread = ThreadPoolExecutor(1, "fyke-poll")
        self._must_load = True
        self._current_at = time.monotonic()
        self.outage: str | None = "the state isn't loaded yet"  # why the store is left alone
        self.degraded = 0  # answers given without user state

    @property
    def staleness(self) -> float:
        """Seconds since the catalogue and trends were last known to be current."""
        return time.monotonic() - self._current_at

    def ask(self, request: ListRequest, for_json: bool = False) -> asyncio.Future[Result]:
        """See `Recaller.answer` for `for_json`."""
        loop = asyncio.get_running_loop()
        if not self._waiting:
            loop.call_soon(self._answer_waiting)
        future = loop.create_future()
        self._waiting.append((request, for_json, future))
        return future

    def look(self, view: Callable[[], Seen]) -> Seen:
        """Any other use of the recaller."""
        if self.outage:
            raise Unavailable(self.outage)
        return view()

    def _answer_waiting(self) -> None:
        waiting, self._waiting = self._waiting[:REQUESTS_PER_READ], self._waiting[REQUESTS_PER_READ:]
        if self._waiting:
            asyncio.get_running_loop().call_soon(self._answer_waiting)
        for (request, _, future), answer in zip(waiting, self._answers(waiting), strict=True):
            if isinstance(answer, FykeError) and not isinstance(answer, BadInput):
                answer = self._fallback(request, answer)
            settle(future, answer)

    def _answers(self, waiting: list[_Asked]) -> list[Result | Exception]:
        if self.outage:
            return [Unavailable(self.outage) for _ in waiting]
        requests, for_json = [asked[0] for asked in waiting], {i for i, asked in enumerate(waiting) if asked[1]}
        try:
            answers: list[Result | Exception] = [*self._recaller.answer(requests, for_json)]
        except Exception as error:  # a bug, which must fail only the request that meets it
            return [error] if len(requests) == 1 else [self._answers([asked])[0] for asked in waiting]
        for answer in answers:
            if isinstance(answer, Unavailable):
                self._trip(answer)
        return answers

    def _fallback(self, request: ListRequest, error: FykeError) -> Result | Exception:
        if request.mark_exposed or not self._recaller.settings.serve.unfiltered_fallback:
            return error
        try:
            result = self._recaller.without_state(request)
        except Exception as other:
            return other
        self.degraded += 1
        return result

    def _trip(self, error: Exception) -> None:
        if self.outage != str(error):
            logger.error("recall is unavailable: %s", error, exc_info=None if isinstance(error, FykeError) else error)
        self.outage = str(error) or type(error).__name__

    async def keep_current(self) -> None:
        while True:
            await asyncio.sleep(POLL_SECONDS)
            was_out = self.outage
            await self.poll()
            if was_out and not self.outage:
                logger.info("recall is available again")

    async def poll(self) -> None:
        """Follow the feed while no request does, and notice that the store has gone or come back."""
        in_thread, replica = asyncio.get_running_loop().run_in_executor, self._recaller.replica
        try:
            head = (await in_thread(self._thread, self._recaller.store.read, ())).head
            if self._must_load:
                replica.live = await in_thread(self._thread, self._load_live)
            if head != replica.live.position:
                self._must_load = True  # if the feed is too much for the short time-out
                replica.catch_up()  # not to `head`, which a request may have passed meanwhile
        except Exception as error:
            self._trip(error)
        else:
            self.outage, self._must_load, self._current_at = None, False, time.monotonic()


def settle(future: asyncio.Future, outcome: object) -> None:
    if future.cancelled():  # the caller left
        return
    if isinstance(outcome, Exception):
        future.set_exception(outcome)
    else:
        future.set_result(outcome)
