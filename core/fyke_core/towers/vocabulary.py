"""Turns the fields of items or users into weighted tokens."""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice, repeat
from typing import Any

import numpy as np

from fyke_core import geohash
from fyke_core.bundle import Part, PartWriter
from fyke_core.features import Fields, feature_values
from fyke_core.ids import feature_key, key_of
from fyke_core.keytable import KeyTable

MIN_HOLDERS = 2  # a rarer value shares its feature's unknown slot
MAX_TOKENS = 200_000
MAX_VALUES = 64  # of one feature of one holder
BUCKETS = 16  # of a number, by quantile
CELL_PRECISIONS = (2, 4, 5, 6)
VECTOR_COMPONENTS = 32
_FITTED_VECTORS = 20_000


class Vocabulary:
    """A token is a discrete value, a feature's unknown slot, a number's bucket, a map cell or a vector's component.

    Its key is the value's `feature_key`; an unknown slot's is the key of the feature's name.
    """

    def __init__(self, keys: np.ndarray, edges: dict[str, list[float]], basis: np.ndarray) -> None:
        self.keys, self.edges, self.basis = keys, edges, basis
        self.table = KeyTable(keys)

    @classmethod
    def fit(
        cls,
        holders: Iterable[Fields],
        previous: Vocabulary | None = None,
        tallied: Iterable[tuple[Fields, int]] | None = None,
    ) -> Vocabulary:
        """Tokens of `previous` keep their meaning, so that their embeddings can be carried over.

        `holders` are read several times. `tallied` saves work: the distinct ones, each with how many there are.
        """
        edges, basis = _bucket_edges(holders), _vector_basis(holders)
        if previous:
            edges, basis = edges | previous.edges, previous.basis if previous.basis.size else basis
        blank = cls(np.zeros(0, np.int64), edges, basis)
        counts: Counter[int] = Counter()
        names: set[int] = set()
        for fields, copies in tallied or zip(holders, repeat(1)):
            for name, key, _ in blank._entries(fields):
                names.add(name)
                counts[key] += copies
        common = {key for key, count in counts.most_common(MAX_TOKENS) if count >= MIN_HOLDERS}
        return cls(np.array(sorted(common | names), np.int64), edges, basis)

    @classmethod
    def load(cls, part: Part, kind: str) -> Vocabulary:
        return cls(part.array(f"{kind}_tokens"), part.meta[f"{kind}_edges"], part.array(f"{kind}_basis"))

    def save(self, out: PartWriter, kind: str) -> dict[str, Any]:
        """Returns what belongs in the part's facts."""
        out.save(**{f"{kind}_tokens": self.keys, f"{kind}_basis": self.basis})
        return {f"{kind}_edges": self.edges}

    def encode(self, holders: Sequence[Fields]) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """Each entry's holder, token row, float32 weight and feature key, by holder. Unknown features are left out."""
        entries = [(holder, *entry) for holder, fields in enumerate(holders) for entry in self._entries(fields)]
        owners, names, keys = (np.array([entry[i] for entry in entries], np.int64) for i in range(3))
        weights = np.array([entry[3] for entry in entries], np.float32)
        rows = self.rows(names, keys)
        known = rows >= 0
        return owners[known], rows[known], weights[known], names[known]

    def rows(self, names: np.ndarray, keys: np.ndarray) -> np.ndarray:
        """Each token's row, or else that of its feature's unknown slot, or -1."""
        rows = self.table.rows(keys)
        return np.where(rows >= 0, rows, self.table.rows(names))

    def _entries(self, fields: Fields) -> Iterator[tuple[int, int, float]]:
        """Each (feature key, token key, weight). A feature's weights have about unit length, however many they are."""
        values: dict[str, list[str]] = defaultdict(list)
        for name, value in feature_values(fields):
            values[name].append(
                value if isinstance(value, str) else f"\0{bisect_right(self.edges.get(name, ()), value)}"
            )
        if "lat" in fields and "lon" in fields:
            values["\0place"] = [
                f"{size}{geohash.cell_of(fields['lat'], fields['lon'], size)}" for size in CELL_PRECISIONS
            ]
        for name, texts in values.items():
            feature, kept = key_of(name), texts[:MAX_VALUES]
            yield from ((feature, feature_key(name, text), len(kept) ** -0.5) for text in kept)
        if self.basis.size and len(fields.get("vector", ())) == self.basis.shape[1]:
            components = self.basis[1:] @ (np.array(fields["vector"]) - self.basis[0])
            components /= max(float(np.linalg.norm(components)), 1e-30)
            feature = key_of("\0vector")
            yield from ((feature, feature + axis + 1, weight) for axis, weight in enumerate(components.tolist()))


def _bucket_edges(holders: Iterable[Fields]) -> dict[str, list[float]]:
    numbers = defaultdict(list)
    for fields in holders:
        for name, value in fields.get("features", {}).items():
            if not isinstance(value, str | list):
                numbers[name].append(float(value))
    cuts = np.arange(1, BUCKETS) / BUCKETS
    return {name: np.unique(np.quantile(values, cuts, method="higher")).tolist() for name, values in numbers.items()}


def _vector_basis(holders: Iterable[Fields]) -> np.ndarray:
    """The mean of the vectors of the commonest length, then their principal axes."""
    vectors = list(islice((np.array(fields["vector"]) for fields in holders if "vector" in fields), _FITTED_VECTORS))
    if not vectors:
        return np.zeros((0, 0))
    length = Counter(map(len, vectors)).most_common(1)[0][0]
    sample = np.array([vector for vector in vectors if len(vector) == length])
    mean = sample.mean(axis=0)
    return np.vstack((mean, principal_axes(sample - mean, VECTOR_COMPONENTS)))


def principal_axes(vectors: np.ndarray, count: int) -> np.ndarray:
    """Up to `count` orthonormal rows that keep the most of the vectors' inner products."""
    return np.linalg.eigh(vectors.T @ vectors)[1].T[::-1][:count]
