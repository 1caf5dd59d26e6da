"""A scratch engine that holds a split's training events, and measures recalls against it."""

import time
from collections import defaultdict
from collections.abc import Sequence
from itertools import islice

import polars as pl

from fyke.engine import Engine
from fyke.evaluation.metrics import Meter
from fyke.evaluation.splits import Case, Split
from fyke_core.settings import Settings
from fyke_core.stores.sqlite import SqliteStore

BLEND, POPULARITY = "blend", "popularity"
HEAD_SHARE = 0.2


class Bench:
    def __init__(self, split: Split, settings: Settings, ks: Sequence[int]) -> None:
        self.now: float = (split.start or split.train.select(pl.max("ts")).item()) / 1e9
        self.engine = Engine(settings=settings, clock=lambda: self.now, store=SqliteStore(None))
        self.k = max(ks)
        pairs = split.train.filter(pl.col("type").is_in(list(settings.actions))).unique(["user", "item"])
        counts = pairs.group_by("item").len().sort("len", pl.col("item").hash(), descending=True)
        self._popular = counts["item"].to_list()
        head = set(self._popular[: round(HEAD_SHARE * len(self._popular))])
        self.meters: defaultdict[str, Meter] = defaultdict(lambda: Meter(ks, head))
        self._pairs = pairs.select("user", "item")

    def measure(self, name: str, case: Case, engine: Engine | None = None, channel: str | None = None) -> float:
        """One recall, through the code that serves. Returns the share of the wanted items that it held."""
        started = time.perf_counter()
        result = (engine or self.engine).recall(case.user, self.k, history=case.history, channels=channel and [channel])
        seconds = time.perf_counter() - started
        return self.meters[name].add([item.id for item in result.items], case.wanted, seconds)

    def measure_popularity(self, cases: Sequence[Case]) -> None:
        """The baseline: the items with most users, less the user's own."""
        theirs = self._pairs.filter(pl.col("user").is_in([case.user for case in cases]))
        owned = dict(theirs.group_by("user").agg("item").iter_rows())
        for case in cases:
            started, known = time.perf_counter(), {*owned.get(case.user, ()), *(case.history or ())}
            listed = list(islice((item for item in self._popular if item not in known), self.k))
            self.meters[POPULARITY].add(listed, case.wanted, time.perf_counter() - started)
