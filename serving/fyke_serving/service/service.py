"""The calls that the HTTP and gRPC servers are thin over."""

import asyncio
from collections.abc import Awaitable, Sequence
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Protocol

from fyke_core import events as schema
from fyke_core.api import Accepted, BatchRequest, BatchResult, ListRequest, Result
from fyke_core.errors import BadInput, Unavailable
from fyke_core.events import Event
from fyke_core.settings import Settings
from fyke_serving.service.reader import REQUESTS_PER_READ, STALE_SECONDS, Reader
from fyke_serving.service.turns import Turns
from fyke_serving.service.writer import Writer

DRAIN_SECONDS = 10  # that requests in flight get when the server stops
MAX_BATCH_ITEMS = 250_000  # the sum of a batch's `k`


class Intake(Protocol):
    """Both return once the write is durable."""

    def accept(self, events: list[Event]) -> None: ...

    def expose(self, shown: list[tuple[str, list[str]]]) -> None: ...


class Overloaded(Unavailable):
    """The request was turned away before any of it was done."""


class Service:
    """Used as a context manager, it holds one of the worker's places for requests in flight."""

    def __init__(self, settings: Settings, reader: Reader, intake: Intake, shared: Path) -> None:
        """`shared` is a folder common to the host's workers."""
        self.reader, self._actions, self._max_requests = reader, settings.actions, settings.serve.max_requests
        # Apart, so that a page never waits behind a large batch of events, or for the learner to load.
        self._events, self._exposures = Writer(intake.accept), Writer(intake.expose)
        self._turns = Turns(shared)
        self.in_flight = self.shed = self.accepted = 0

    def __enter__(self) -> None:
        if self.in_flight >= self._max_requests:
            self.shed += 1
            raise Overloaded(f"overloaded: {self.in_flight} requests are in flight (`serve.max_requests`)")
        self.in_flight += 1

    def __exit__(self, *_: object) -> None:
        self.in_flight -= 1

    def why_unready(self) -> str | None:
        """Fit for callers with no key."""
        if self.reader.outage:
            return "the store can't be read, or is being restored"
        return "the catalogue and trends are stale" if self.reader.staleness > STALE_SECONDS else None

    def recall(self, request: ListRequest, for_json: bool = False) -> Awaitable[Result]:
        """`for_json` promises that the result will only be encoded as JSON, which allows a short cut."""
        return self._marked(request) if request.mark_exposed else self.reader.ask(request, for_json)

    async def recall_batch(self, batch: BatchRequest, for_json: bool = False) -> BatchResult:
        if sum(request.k for request in batch.requests) > MAX_BATCH_ITEMS:
            raise BadInput(f"a batch may ask for {MAX_BATCH_ITEMS} items in all; lower `k` or split it")
        return BatchResult(await self._in_turn(batch.requests, for_json))

    async def ingest(self, body: bytes) -> Accepted:
        events = schema.decode(body, self._actions)
        await self._events.write(events)
        self.accepted += len(events)
        return Accepted(len(events))

    async def _marked(self, request: ListRequest) -> Result:
        return (await self._in_turn([request], for_json=False))[0]

    async def _in_turn(self, requests: Sequence[ListRequest], for_json: bool) -> list[Result]:
        marking = [str(request.user) for request in requests if request.mark_exposed]
        async with AsyncExitStack() as turns:
            for user in sorted(set(marking)):  # in one order everywhere, so that batches can't deadlock
                await turns.enter_async_context(self._turns.of(user))
            if len(set(marking)) == len(marking):
                return await self._answer_and_mark(requests, for_json)
            # A user's second page must know of the first.
            return [(await self._answer_and_mark([request], for_json))[0] for request in requests]

    async def _answer_and_mark(self, requests: Sequence[ListRequest], for_json: bool) -> list[Result]:
        results: list[Result] = []
        for start in range(0, len(requests), REQUESTS_PER_READ):  # other callers get their turn in between
            some = requests[start : start + REQUESTS_PER_READ]
            results += await asyncio.gather(*(self.reader.ask(one, for_json and not one.mark_exposed) for one in some))
        shown = [
            (str(request.user), [item.id for item in result.items])
            for request, result in zip(requests, results, strict=True)
            if request.mark_exposed
        ]
        if shown:
            await self._exposures.write(shown)
        return results
