"""The channel contract."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fyke_core.arrays import grown
from fyke_core.bundle import Part
from fyke_core.live.replica import Live
from fyke_core.settings import Settings
from fyke_serving.query import Query

Scored = tuple[np.ndarray, np.ndarray]
"""Distinct int32 catalogue rows and their float32 scores, best first. A row of -1 is skipped."""

NOTHING: Scored = (np.empty(0, np.int32), np.empty(0, np.float32))


def by_position(rows: np.ndarray) -> Scored:
    """Scores for rows that only have an order."""
    return rows, 1 / np.arange(1, len(rows) + 1, dtype=np.float32)


def strongest_seeds(by_seed: dict[int, Scored], rows: np.ndarray) -> np.ndarray:
    """For `because`: the seed whose own results score each row highest, or -1."""
    scored = [
        (score, row, seed)
        for seed, (found, scores) in by_seed.items()
        for row, score in zip(found.tolist(), scores.tolist(), strict=True)
    ]
    strongest = {row: seed for _, row, seed in sorted(scored)}
    return np.array([strongest.get(row, -1) for row in rows.tolist()], np.int32)


@dataclass(frozen=True)
class Source:
    """What a channel is made from."""

    name: str
    settings: Settings
    part: Part | None  # its files in the bundle, if it is trained


class Channel(ABC):
    """Proposes items. Filtering, over-fetching, metrics and failure isolation happen around it.

    A channel is made in a background thread, where it loads all it needs; after that one thread at a time calls it.
    """

    def __init__(self, source: Source) -> None:
        self.source = source

    @abstractmethod
    def retrieve(self, query: Query, count: int) -> Scored:
        """The best `count` items. Returning fewer says that there are no more.

        If too few pass the filters, it is called again with the same query and a larger count.
        """

    def prepare(self, queries: Sequence[Query]) -> None:  # noqa: B027 (optional)
        """May do work for several requests at once, and leave it in their `memo`. They share one `live`."""

    def because(self, query: Query, rows: np.ndarray) -> np.ndarray:
        """For `explain`: the position in `query.seeds` of the past item that did most for each row, or -1."""
        return np.full(len(rows), -1, np.int32)


class TrainedChannel(Channel):
    """A channel that reads a part of the bundle, and so has rows of its own."""

    def __init__(self, source: Source) -> None:
        super().__init__(source)
        assert source.part is not None
        self.part = source.part
        self.table = self.part.table
        self._live: Live | None = None
        self._own_rows = self._catalogue_rows = NOTHING[0]
        self._room = NOTHING[0]  # starts with `_own_rows`, so that a new item costs no copy of them

    def catalogue_rows(self, live: Live) -> np.ndarray:
        """The catalogue row of each of the part's rows, or -1."""
        self._link(live)
        return self._catalogue_rows

    def own_rows(self, live: Live) -> np.ndarray:
        """The part's row for each catalogue row, or -1 for an item newer than the bundle."""
        self._link(live)
        return self._own_rows

    def _link(self, live: Live) -> None:
        if live is not self._live:
            self._live, self._own_rows, self._room = live, NOTHING[0], NOTHING[0]
            self._catalogue_rows = np.full(self.table.size, -1, np.int32)
        linked, catalogue = len(self._own_rows), live.catalogue
        if linked < catalogue.size:
            added = self.table.rows(catalogue.keys[linked:].copy())
            known = np.flatnonzero(added >= 0)
            self._catalogue_rows[added[known]] = linked + known
            self._room = grown(self._room, linked + len(added))
            self._own_rows = self._room[: linked + len(added)]
            self._own_rows[linked:] = added
