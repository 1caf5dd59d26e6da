"""One request's way from channels to a ranked list: fetch, filter, blend, reserve quotas, fill."""

import logging
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from time import perf_counter
from typing import NamedTuple

import numpy as np

from fyke_core.api import MAX_K
from fyke_core.errors import Unavailable
from fyke_core.ids import keys_of
from fyke_core.kernels import best_first, kernel
from fyke_core.live.tokens import number_key
from fyke_core.scratch import slot_of, summed, table_of
from fyke_serving.blend import Candidates, merged
from fyke_serving.channels.base import NOTHING, Scored
from fyke_serving.gate import Gate, admit, within_caps
from fyke_serving.model import Model
from fyke_serving.plans import Plan
from fyke_serving.query import Query
from fyke_serving.tally import Tally

logger = logging.getLogger("fyke.recall")

# Where trends will fill the list anyway, a channel is asked for at most this many times the items wanted.
MAX_OVERFETCH = 32
PREPARED_AT_ONCE = 16  # more would outgrow the processor's cache
_ONES = np.ones(MAX_K, np.int64)


class Ranking(NamedTuple):
    rows: np.ndarray
    scores: np.ndarray
    masks: np.ndarray  # int64: which of `Pipeline.lists` hold each row


class Pipeline:
    def __init__(self, query: Query, gate: Gate, plan: Plan, model: Model, tally: Tally, expected_losses: int) -> None:
        """`expected_losses` guesses how many of a channel's best items the gate will stop."""
        self.query, self.plan, self.model, self.tally = query, plan, model, tally
        self._gate, self._expected_losses = gate, expected_losses
        self.lists: dict[str, Scored] = {}  # what each channel gave, once filtered
        self.candidates: Candidates | None = None  # if several were blended
        caps = {**plan.caps, **query.request.caps} if query.request.caps else plan.caps
        self._caps = _caps_of(caps, query) if caps else None

    def run(self) -> Ranking:
        return next(filter(None, self.stages()))

    def stages(self) -> Iterator[Ranking | None]:
        """`run`, pausing after each stage. The last gives the ranking."""
        k, blend = self.query.request.k, self.plan.blend
        if len(blend.channels) == 1 and not blend.depth:
            rows, scores = self.fetch(blend.channels[0], k)
        else:
            for name in blend.channels:
                self.fetch(name, max(k, blend.depth))
                yield None
            self.candidates = merged([self.lists[name] for name in blend.channels])
            scores = blend.scores(self.query, self.candidates)
            order = best_first(scores, len(scores) if self._caps else k)
            rows, scores = self._capped(self.candidates.rows[order], scores[order], k)
        yield None
        if self.plan.quotas:
            rows, scores = self._with_quotas(rows, scores)
        if len(rows) < k and self.plan.fills:
            rows, scores = self._filled(rows, scores)
        yield Ranking(rows, scores, self._channel_masks(rows))

    def _channel_masks(self, rows: np.ndarray) -> np.ndarray:
        if len(self.lists) == 1:
            return _ONES[: len(rows)]
        lists = [listed for listed, _ in self.lists.values()]
        return _masks(rows, np.concatenate(lists), np.array(list(map(len, lists))))

    def gather(self, channels: tuple[str, ...], count: int) -> Candidates:
        return merged([self.fetch(name, count) for name in channels])

    def fetch(self, name: str, count: int, exhaustive: bool = False) -> Scored:
        """A channel's best `count` items that pass the gate. A channel that fails gives none."""
        tally, started = self.tally.channels[name], perf_counter()
        try:
            found = self._overfetch(name, count, exhaustive or not self.plan.fills)
        except Unavailable:
            raise
        except Exception:
            if tally.errors & (tally.errors + 1) == 0:  # ever more rarely
                logger.exception("channel %s failed; answering without it", name)
            found, tally.errors = NOTHING, tally.errors + 1
        tally.calls += 1
        tally.seconds += perf_counter() - started
        self.lists[name] = found
        return found

    def _overfetch(self, name: str, count: int, exhaustive: bool) -> Scored:
        channel, query = self.model.channels[name], self.query
        asked = count + min(self._expected_losses, count)
        most = 2**30 if exhaustive else MAX_OVERFETCH * count
        while True:
            proposed, scores = channel.retrieve(query, asked)
            if len(proposed) == 0:
                return NOTHING
            rows, scores = admit(self._gate, proposed, scores, asked if self._caps else count)
            rows, scores = self._capped(rows, scores, count)
            if len(rows) == count or len(proposed) < asked or asked >= most:
                return rows, scores
            asked = min(most, int(asked * min(8, max(2, 1.5 * count / (len(rows) + 1)))))

    def _capped(self, rows: np.ndarray, scores: np.ndarray, count: int) -> Scored:
        if self._caps is None:
            return rows, scores
        kept = within_caps(rows, self.query.live.catalogue.postings.lists(), *self._caps, count)
        return rows[kept], scores[kept]

    def _with_quotas(self, rows: np.ndarray, scores: np.ndarray) -> Scored:
        """Reserved items that the blend left out take the last places."""
        k, reserved = self.query.request.k, []
        for name, share in self.plan.quotas.items():
            if places := int(share * k + 0.5):
                # Spare places go to these channels before they go to trends.
                wanted = max(places, k - len(rows))
                found = (self.lists[name] if name in self.lists else self.fetch(name, wanted))[0]
                if len(found):
                    reserved.append((found[:places], found[places:wanted]))
        if not reserved:
            return rows, scores
        owed, spare = zip(*reserved, strict=True)
        return self._chosen(np.concatenate((*owed, rows, *spare)), rows, scores)

    def _chosen(self, by_priority: np.ndarray, ranked: np.ndarray, scores: np.ndarray) -> Scored:
        k = self.query.request.k
        if self._caps:
            distinct = _distinct(by_priority)
            by_priority = self._capped(distinct, distinct, k)[0]
        return _in_order(by_priority, k, ranked, scores)

    def _filled(self, rows: np.ndarray, scores: np.ndarray) -> Scored:
        """Trends come after everything else. They cover the whole catalogue, so the list fills if it can."""
        k = wanted = self.query.request.k
        while True:
            trending = self.fetch("trending", wanted, exhaustive=True)[0]
            chosen = self._chosen(np.concatenate((rows, trending)), rows, scores)
            if len(chosen[0]) == k or len(trending) < wanted:
                return chosen
            wanted *= 4


def _caps_of(caps: dict[str, int], query: Query) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """As `within_caps` takes them."""
    number_tokens = query.live.catalogue.postings.table.rows(np.array(list(map(number_key, caps))))
    return keys_of(caps), number_tokens, np.array(list(caps.values()))


def prepare(pipelines: list[Pipeline]) -> None:
    """Show each channel all the requests that it is about to get. The pipelines share a model and a tally."""
    by_channel: defaultdict[str, list[Query]] = defaultdict(list)
    for pipeline in pipelines:
        for name in pipeline.plan.blend.channels:
            by_channel[name].append(pipeline.query)
    for name, queries in by_channel.items():
        started = perf_counter()
        for start in range(0, len(queries), PREPARED_AT_ONCE):
            with suppress(Exception):  # `fetch` meets it again, in just the request that causes it
                pipelines[0].model.channels[name].prepare(queries[start : start + PREPARED_AT_ONCE])
        pipelines[0].tally.channels[name].seconds += perf_counter() - started


@kernel
def _distinct(rows: np.ndarray) -> np.ndarray:
    return summed(rows, np.zeros(len(rows), np.float32))[0]


@kernel
def _in_order(by_priority: np.ndarray, count: int, ranked: np.ndarray, scores: np.ndarray) -> Scored:
    """The first `count` distinct rows: those that were ranked, with their scores, then the rest, scoring no higher."""
    chosen = _distinct(by_priority)[:count]
    rows, kept_scores, size = np.empty_like(chosen), np.empty(len(chosen), np.float32), 0
    table, is_ranked = table_of(chosen), np.zeros(len(chosen), np.bool_)
    for i, row in enumerate(ranked):
        position = table[slot_of(table, chosen, row)]
        if position >= 0:
            rows[size], kept_scores[size], is_ranked[position] = row, scores[i], True
            size += 1
    floor = min(kept_scores[size - 1], 0) if size else 0
    for i, row in enumerate(chosen):
        if not is_ranked[i]:
            rows[size], kept_scores[size] = row, floor
            size += 1
    return rows, kept_scores


@kernel
def _masks(rows: np.ndarray, listed: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    masks, table, begin = np.zeros(len(rows), np.int64), table_of(rows), 0
    for bit, length in enumerate(lengths):
        for row in listed[begin : begin + length]:
            position = table[slot_of(table, rows, row)]
            if position >= 0:
                masks[position] |= 1 << bit
        begin += length
    return masks
