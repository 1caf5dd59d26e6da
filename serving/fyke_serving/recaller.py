"""Answers requests. Python, HTTP, gRPC and evaluation all come through `Recaller.answer`."""

import time
from collections import deque
from collections.abc import Callable, Container, Sequence
from typing import Any

import numpy as np

from fyke_core.api import ListRequest, Result, SimilarRequest
from fyke_core.errors import BadInput, FykeError
from fyke_core.ids import feature_key, keys_of, user_digest
from fyke_core.live.replica import Live, Replica
from fyke_core.settings import Settings
from fyke_core.state import layout
from fyke_core.state.actions import Actions
from fyke_core.state.record import Record, joined, words_of
from fyke_core.stores.base import Store
from fyke_core.times import SECOND
from fyke_serving.filters import Filters
from fyke_serving.gate import NO_FILTER, open_user
from fyke_serving.model import Model
from fyke_serving.pipeline import Pipeline, Ranking, prepare
from fyke_serving.plans import Plan, Plans
from fyke_serving.present import items_of
from fyke_serving.query import Query
from fyke_serving.seeds import all_seeds, with_history
from fyke_serving.spelling import Speller
from fyke_serving.tally import Tally

_NO_KEYS = np.empty(0, np.int64)
_NEVER = 2**62  # as the start of an exposure window


class Recaller:
    """One thread at a time may use it. Any thread may set `model`."""

    def __init__(self, store: Store, settings: Settings, model: Model, clock: Callable[[], float] = time.time) -> None:
        self.store, self.settings, self.model, self.clock = store, settings, model, clock
        self.tally = Tally()
        self.replica = Replica(store, settings, self.tally.watch)
        self.actions = Actions(settings)
        self._plans, self._filters, self._speller = Plans(settings), Filters(), Speller()

    def answer(self, requests: Sequence[ListRequest], for_json: Container[int] = ()) -> list[Result | FykeError]:
        """A result or an error for each request, from one read of the store.

        `mark_exposed` is left to the caller, who has the way to write. `for_json` holds the positions of results that
        will only be encoded as JSON: their `items` may be JSON already.
        """
        answers: list[Any] = self.pipelines(requests)
        if len(answers) > 1:
            prepare([one for one in answers if isinstance(one, Pipeline)])
        # All take each stage together: its code and tables are then still in the processor's caches.
        running = deque((i, one, one.stages()) for i, one in enumerate(answers) if isinstance(one, Pipeline))
        while running:
            i, pipeline, stages = entry = running.popleft()
            try:
                if ranking := next(stages):
                    answers[i] = self._result(pipeline, ranking, i in for_json)
                else:
                    running.append(entry)
            except FykeError as error:
                answers[i] = error
        return answers

    def pipelines(self, requests: Sequence[ListRequest]) -> list[Pipeline | FykeError]:
        """Each request made ready to run."""
        model, plans, users, counting = self.model, [], [], []
        for request in requests:
            try:
                plan: Plan | FykeError = self._plans.of(request, model)
            except BadInput as error:
                plan = error
            plans.append(plan)
            if request.user is not None and isinstance(plan, Plan):
                users.append(user_digest(str(request.user)))
                if plan.uses_cache:
                    counting.append(users[-1])
        try:
            reading = self.store.read(users, counting)
            live = self.replica.catch_up(reading.head)
        except FykeError as error:
            return [plan if isinstance(plan, FykeError) else error for plan in plans]
        now, found, counters = (
            int(self.clock() * SECOND),
            zip(users, reading.records, strict=True),
            iter(reading.counters),
        )
        pipelines: list[Pipeline | FykeError] = []
        for request, plan in zip(requests, plans, strict=True):
            if isinstance(plan, Plan):
                digest, record = (b"", None) if request.user is None else next(found)
                retrievals = next(counters) if digest and plan.uses_cache else 0
                try:
                    pipelines.append(self._pipeline(request, plan, model, live, now, digest, record, retrievals))
                except FykeError as error:
                    pipelines.append(error)
            else:
                pipelines.append(plan)
        return pipelines

    def without_state(self, request: ListRequest) -> Result:
        """An answer from what this worker holds in memory, for when the store is down. Seen items may be in it."""
        model, now = self.model, int(self.clock() * SECOND)
        plan = self._plans.of(request, model)
        pipeline = self._pipeline(request, plan, model, self.replica.live, now, b"", None, 0)
        result = self._result(pipeline, pipeline.run())
        result.degraded = True
        return result

    def preview(self, request: ListRequest) -> Result:
        """What `answer` would give, without using up a retrieval of the user's cache or counting as an answer."""
        model, now = self.model, int(self.clock() * SECOND)
        plan, digest = self._plans.of(request, model), b"" if request.user is None else user_digest(str(request.user))
        reading = self.store.read([digest])
        live, (record,) = self.replica.catch_up(reading.head), reading.records
        retrievals = self.store.start_counters([digest])[0] + 1 if len(Record(words_of(record)).cache) else 0
        pipeline = self._pipeline(request, plan, model, live, now, digest, record, retrievals)
        return Result(items_of(pipeline.run(), pipeline), model.version, "preview", plan.variant)

    def _pipeline(
        self,
        request: ListRequest,
        plan: Plan,
        model: Model,
        live: Live,
        now: int,
        digest: bytes,
        record: bytes | None,
        retrievals: int,
    ) -> Pipeline:
        if (request.lat is None) != (request.lon is None):
            raise BadInput("`lat` and `lon` come together")
        if request.mark_exposed and request.user is None:
            raise BadInput("`mark_exposed` needs a `user`")
        words, user_key = words_of(record), int.from_bytes(digest[:8], "little", signed=True)
        is_similar = isinstance(request, SimilarRequest)
        given = [request.item] if isinstance(request, SimilarRequest) else getattr(request, "history", None)
        excluded = [*(request.exclude or ()), *(given if given and (is_similar or not plan.repeats) else ())]
        excluded_keys = keys_of(map(str, excluded)) if excluded else _NO_KEYS
        seeds, blocked, losses = open_user(
            words, self.actions.weights, self.actions.consumes, plan.repeats, excluded_keys
        )
        described = words
        if is_similar:  # the user only filters
            described, user_key, seeds = words_of(None), 0, (seeds[0][:0], seeds[1][:0], seeds[2][:0])
        if given:
            seeds = with_history(seeds, keys_of(map(str, given)), described, live.clock.newest, self.settings.last_n)
        query = Query(request, live, now, user_key, described, seeds, retrievals, self._seeds_of)
        allowed = NO_FILTER
        if request.filter or plan.filter:
            query.allowed = self._filters.selection([plan.filter, request.filter or {}], live, now)
            allowed = query.allowed.mask
        since = now // SECOND - plan.exposure_seconds if plan.exposure_seconds else _NEVER
        author = feature_key("author", str(request.user)) if digest and not self.settings.own_items else 0
        gate = (live.catalogue.facts[: live.catalogue.size], allowed, words, blocked, now, since, plan.repeats, author)
        return Pipeline(query, gate, plan, model, self.tally, losses)

    def _result(self, pipeline: Pipeline, ranking: Ranking, for_json: bool = False) -> Result:
        variant = pipeline.plan.variant
        answer = (variant or "default", tuple(pipeline.lists)), ranking.rows, ranking.masks
        request_id = self.tally.answered(pipeline.query.live.catalogue, answer)
        is_plain = for_json and not (pipeline.query.request.fields or pipeline.query.request.explain)
        items: Any = (is_plain and self._speller.items(ranking, pipeline)) or items_of(ranking, pipeline)
        return Result(items, pipeline.model.version, request_id, variant)

    def _seeds_of(self, users: list[bytes]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        records = [record or layout.EMPTY for record in self.store.read(users).records]
        return all_seeds(*joined(records), self.actions.weights)
