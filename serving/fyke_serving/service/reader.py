"""The event loop's way to the recaller: many requests to one read of the store, and none while the store is down."""

import asyncio
import logging
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Protocol

from fyke_core.api import ListRequest, Result
from fyke_core.errors import BadInput, FykeError, Unavailable
from fyke_core.live.replica import FeedGap, Live, Replica
from fyke_core.stores.base import Position, Store
from fyke_serving.recaller import Recaller

logger = logging.getLogger("fyke.serve")

REQUESTS_PER_READ = 64  # past this a round trip's cost is no longer felt, and the first answers would wait for the last
POLL_SECONDS = 0.1
STALE_SECONDS = 5

_Asked = tuple[ListRequest, bool, asyncio.Future[Result]]


class Audit(Protocol):
    """Knows whether the store holds all that was applied to it."""

    def doubt(self, is_lost: bool) -> None:
        """The feed is new to the caller, who may have seen it lose changes."""

    def check(self) -> None:
        """Raises Unavailable unless the state can be trusted."""


class Reader:
    """Only the loop's thread uses the recaller. A dead store holds it up once, for the store's short time-out."""

    def __init__(self, recaller: Recaller, patient_store: Store, audit: Audit | None) -> None:
        """`patient_store` has a time-out long enough for shared state of any size."""
        self._recaller, self._patient_store, self._audit = recaller, patient_store, audit
        recaller.replica.resyncs = False
        self._loop = asyncio.get_running_loop()
        self._waiting: list[_Asked] = []
        self._held: list[_Asked] | None = None  # those that sit out a gap in the feed, while it is young
        self._thread = ThreadPoolExecutor(1, "fyke-poll")
        self._must_load = self._is_doubted = True
        self._current_at = time.monotonic()
        self.outage: str | None = "the state isn't loaded yet"  # why the store is left alone
        self.degraded = 0  # answers given without user state

    @property
    def staleness(self) -> float:
        """Seconds since the catalogue and trends were last known to be current."""
        return time.monotonic() - self._current_at

    def ask(self, request: ListRequest, for_json: bool = False) -> asyncio.Future[Result]:
        """See `Recaller.answer` for `for_json`."""
        if not self._waiting:
            self._loop.call_soon(self._answer_waiting)
        future = self._loop.create_future()
        self._waiting.append((request, for_json, future))
        return future

    def look[Seen](self, view: Callable[[], Seen]) -> Seen:
        """Any other use of the recaller."""
        if self.outage:
            raise Unavailable(self.outage)
        return view()

    def _answer_waiting(self) -> None:
        waiting, self._waiting = self._waiting[:REQUESTS_PER_READ], self._waiting[REQUESTS_PER_READ:]
        if self._waiting:
            self._loop.call_soon(self._answer_waiting)
        for asked, answer in zip(waiting, self._answers(waiting), strict=True):
            request, _, future = asked
            if isinstance(answer, FykeError) and not isinstance(answer, BadInput):
                if self._held is not None:
                    self._held.append(asked)
                    continue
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
        if isinstance(error, FeedGap):
            self._must_load = self._is_doubted = True
            if not self.outage and self._held is None:  # an import can trim the feed, and a small one loads at once
                self._held = []
                self._loop.call_later(self._recaller.settings.serve.store_seconds, self._release)
        if self.outage != str(error):
            logger.error("recall is unavailable: %s", error, exc_info=None if isinstance(error, FykeError) else error)
        self.outage = str(error) or type(error).__name__

    def _release(self) -> None:
        held, self._held = self._held, None
        if held:
            self._waiting[:0] = held
            self._answer_waiting()

    async def keep_current(self) -> None:
        while True:
            await asyncio.sleep(POLL_SECONDS)
            was_out = self.outage
            await self.poll()
            if was_out and not self.outage:
                logger.info("recall is available again")

    async def poll(self) -> None:
        """Follow the feed while no request does, and notice that the store has gone or come back."""
        in_thread, replica = self._loop.run_in_executor, self._recaller.replica
        try:
            head = await in_thread(self._thread, self._checked_head)
            if self._must_load:
                replica.live = await in_thread(self._thread, self._loaded)
            if head != replica.live.position:
                self._must_load = True  # if the feed is too much for the short time-out
                replica.catch_up()  # not to `head`, which a request may have passed meanwhile
        except Exception as error:
            self._trip(error)
        else:
            self.outage, self._must_load, self._current_at = None, False, time.monotonic()
            self._release()

    def _checked_head(self) -> Position:
        head = self._recaller.store.read(()).head
        if self._audit:
            self._audit.check()
        return head

    def _loaded(self) -> Live:
        """The shared state afresh, once it can be trusted. No request uses the replica meanwhile."""
        if self._audit:
            if self._is_doubted:
                self._audit.doubt(self._recaller.replica.is_ahead_of(self._patient_store))
                self._is_doubted = False
            self._audit.check()
        return Replica(self._patient_store, self._recaller.settings).catch_up()


def settle(future: asyncio.Future, outcome: object) -> None:
    if future.cancelled():  # the caller left
        return
    if isinstance(outcome, Exception):
        future.set_exception(outcome)
    else:
        future.set_result(outcome)
