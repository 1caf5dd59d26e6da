"""An index of item features both ways, which filters, caps and the content and rule channels share."""

from itertools import chain
from typing import NamedTuple

import numpy as np

from fyke_core.arrays import grown, ranges
from fyke_core.kernels import kernel, leaf_kernel
from fyke_core.keytable import KeyTable

Found = tuple[np.ndarray, np.ndarray]
_ENTRY = np.dtype([("key", np.int64), ("name", np.int64), ("number", np.float64)])


class Lists(NamedTuple):
    """The index as kernels see it. An entry says that an item has a token; a token's entries are linked."""

    heads: np.ndarray  # by token: its newest entry, or -1
    counts: np.ndarray  # by token: items that have it
    names: np.ndarray  # by token: the key of its feature's name, or 0 for numbers and places
    tokens: np.ndarray  # by entry
    items: np.ndarray  # by entry: the catalogue row, or -1 once replaced
    numbers: np.ndarray  # by entry: the value of a numeric feature
    links: np.ndarray  # by entry: the token's next older entry, or -1
    spans: np.ndarray  # by catalogue row: where its entries start and end


class Postings:
    def __init__(self) -> None:
        self.table = KeyTable()  # of tokens
        self.size = self.replaced = 0
        self.heads, self.counts, self.names = np.zeros(0, np.int32), np.zeros(0, np.int32), np.zeros(0, np.int64)
        self.tokens, self.items, self.links = np.zeros(0, np.int32), np.zeros(0, np.int32), np.zeros(0, np.int32)
        self.numbers = np.zeros(0)
        self.spans = np.zeros((0, 2), np.int32)

    def lists(self) -> Lists:
        return Lists(self.heads, self.counts, self.names, self.tokens, self.items, self.numbers, self.links, self.spans)

    def reserve(self, size: int) -> None:
        self.spans = grown(self.spans, size)

    def replace(self, rows: list[int], entries: list[list[tuple[int, int, float]]]) -> None:
        """Give each row these (token key, name key, number) entries."""
        flat = np.fromiter(chain.from_iterable(entries), _ENTRY)
        tokens = self.table.add(flat["key"].copy())
        self.heads = grown(self.heads, self.table.size, -1)
        self.counts, self.names = grown(self.counts, self.table.size), grown(self.names, self.table.size)
        self.names[tokens] = flat["name"]
        for name in ("tokens", "items", "links", "numbers"):
            setattr(self, name, grown(getattr(self, name), self.size + len(flat)))
        added = slice(self.size, self.size + len(flat))
        self.tokens[added], self.numbers[added] = tokens, flat["number"]
        lengths = np.array(list(map(len, entries)), np.int64)
        self.replaced += _replace(self.lists(), self.size, np.array(rows, np.int64), lengths)
        self.size += len(flat)
        if self.replaced > self.size // 2 + 1024:
            self.size, self.replaced = _compact(self.lists(), self.size), 0

    def find(self, keys: np.ndarray) -> Found:
        """The row and number of each entry that has one of these tokens."""
        return _find(self.lists(), self.table.rows(keys))

    def find_among(self, rows: np.ndarray, keys: np.ndarray) -> Found:
        """As `find`, reading just these rows' entries, and giving positions in `rows`."""
        lengths = self.spans[rows, 1] - self.spans[rows, 0]
        entries = ranges(self.spans[rows, 0], lengths)
        is_found = np.isin(self.tokens[entries], self.table.rows(keys))
        return np.arange(len(rows)).repeat(lengths)[is_found], self.numbers[entries[is_found]]


@leaf_kernel
def _replace(lists: Lists, size: int, rows: np.ndarray, lengths: np.ndarray) -> int:
    replaced = 0
    for i, row in enumerate(rows):
        for entry in range(lists.spans[row, 0], lists.spans[row, 1]):
            lists.items[entry] = -1
            lists.counts[lists.tokens[entry]] -= 1
            replaced += 1
        lists.spans[row, 0], lists.spans[row, 1] = size, size + lengths[i]
        for entry in range(size, size + lengths[i]):
            token = lists.tokens[entry]
            lists.items[entry], lists.links[entry], lists.heads[token] = row, lists.heads[token], entry
            lists.counts[token] += 1
        size += lengths[i]
    return replaced


@leaf_kernel
def _compact(lists: Lists, size: int) -> int:
    lists.heads[:] = -1
    lists.spans[:] = 0
    kept = 0
    for entry in range(size):
        row, token = lists.items[entry], lists.tokens[entry]
        if row >= 0:
            lists.items[kept], lists.tokens[kept], lists.numbers[kept] = row, token, lists.numbers[entry]
            lists.links[kept], lists.heads[token] = lists.heads[token], kept
            if lists.spans[row, 1] == 0:
                lists.spans[row, 0] = kept
            kept += 1
            lists.spans[row, 1] = kept
    return kept


@kernel
def _find(lists: Lists, tokens: np.ndarray) -> Found:
    total = 0
    for token in tokens:
        total += lists.counts[token] if token >= 0 else 0
    rows, numbers, size = np.empty(total, np.int32), np.empty(total), 0
    for token in tokens:
        entry = lists.heads[token] if token >= 0 else -1
        while entry >= 0:
            if lists.items[entry] >= 0:
                rows[size], numbers[size] = lists.items[entry], lists.numbers[entry]
                size += 1
            entry = lists.links[entry]
    return rows[:size], numbers[:size]
