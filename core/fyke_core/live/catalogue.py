"""Every known item, by dense row."""

from collections import deque
from itertools import islice
from typing import Any

import msgspec
import numpy as np

from fyke_core import stamped
from fyke_core.arrays import grown
from fyke_core.ids import feature_key, key_of
from fyke_core.kernels import kernel
from fyke_core.keytable import KeyTable
from fyke_core.live import change
from fyke_core.live.postings import Postings
from fyke_core.live.tokens import entries_of
from fyke_core.times import SECOND

FOREVER = np.iinfo(np.int64).max

# Columns of `Catalogue.facts`. The first three decide whether an item may be served, and share a cache line.
KEY, SERVED_UNTIL, AUTHOR, BORN, FIRST_SEEN, LAST_ACTIVE, DELETED, EXPOSURES = range(8)
_BLANK = np.array([0, FOREVER, 0, FOREVER, FOREVER, -1, -1, 0])
_DECODER = msgspec.msgpack.Decoder(stamped.Stamped)


class Catalogue:
    """Rows are never reused, and mean nothing outside this object.

    An item's `BORN` is its `published` time, or else when it was first seen. A deleted item keeps only its key, until
    a later action or `item` event starts it afresh.
    """

    def __init__(self, precision: int) -> None:
        self.precision = precision  # of the geohash cells in the postings
        self.size = 0  # rises only once the new rows' keys are in place, so that other threads may read `keys`
        self.table = KeyTable()
        self.ids: list[str] = []
        self.records: list[bytes] = []  # each item's stamped fields
        self.facts = np.zeros((0, len(_BLANK)), np.int64)
        self.postings = Postings()
        self.revision = 0  # rises when an item is added or edited
        self._revised: deque[np.ndarray] = deque(maxlen=1024)  # the rows of the latest revisions

    @property
    def keys(self) -> np.ndarray:
        size = self.size
        return self.facts[:size, KEY]

    def fields(self, row: int) -> dict[str, Any]:
        return stamped.current(self._stamped(row))

    def revised_since(self, revision: int) -> np.ndarray:
        """Rows that may have been added or edited since then; a row may repeat."""
        if self.revision - revision > len(self._revised):
            return np.arange(self.size, dtype=np.int32)
        return np.concatenate([np.empty(0, np.int32), *islice(reversed(self._revised), self.revision - revision)])

    def _revise(self, rows: np.ndarray) -> None:
        self.revision += 1
        self._revised.append(rows)

    def _stamped(self, row: int) -> stamped.Stamped:
        return _DECODER.decode(self.records[row]) if self.records[row] else {}

    def _rows(self, keys: np.ndarray, ids: list[str]) -> np.ndarray:
        """The rows of these distinct items, adding the unknown ones."""
        known = self.size
        rows = self.table.add(keys)
        size = self.table.size
        if size > known:
            added = np.flatnonzero(rows >= known)
            self.ids += [ids[i] for i in added.tolist()]
            self.records += [b""] * len(added)
            self.facts = grown(self.facts, size)
            self.facts[known:size] = _BLANK
            self.facts[known:size, KEY] = keys[added]
            self.postings.reserve(size)
            self.size = size
            self._revise(rows[added])
        return rows

    def touch(self, ids: list[str], touched: np.ndarray) -> None:
        """Note the activity on distinct items (see `Change.touched`)."""
        rows = self._rows(touched[:, change.KEY].copy(), ids)
        for i in _touch(self.facts, rows, touched):
            self.ids[rows[i]] = ids[i]
            self._revise(rows[i : i + 1])
            self._derive(rows[i], self._stamped(rows[i]))

    def edit(self, edits: list[change.Edit]) -> list[int]:
        """Apply `item` and `delete_item` events. Returns the rows that were erased."""
        items = list(dict.fromkeys(edit.item for edit in edits))
        keys = np.array([key_of(item) if isinstance(item, str) else item for item in items], np.int64)
        rows = dict(zip(items, self._rows(keys, [""] * len(items)).tolist(), strict=True))
        held = {row: self._stamped(row) for row in rows.values()}
        erased = []
        for edit in edits:
            row = rows[edit.item]
            facts = self.facts[row]
            if edit.time <= facts[DELETED]:
                continue
            if edit.fields is None:
                held[row] = stamped.after(held[row], edit.time)
                facts[DELETED], facts[FIRST_SEEN], facts[EXPOSURES] = edit.time, FOREVER, 0
                if facts[LAST_ACTIVE] <= edit.time:
                    erased.append(row)
                else:
                    facts[FIRST_SEEN] = edit.time
            else:
                stamped.merge(held[row], stamped.stamped(edit.fields, edit.time))
                facts[FIRST_SEEN] = min(facts[FIRST_SEEN], edit.time)
                facts[LAST_ACTIVE] = max(facts[LAST_ACTIVE], edit.time)
        entries = []
        for item, row in rows.items():
            self.ids[row] = item if isinstance(item, str) else self.ids[row]
            self.records[row] = msgspec.msgpack.encode(held[row]) if held[row] else b""
            entries.append(entries_of(self._derive(row, held[row]), self.precision))
        self.postings.replace(list(rows.values()), entries)
        self._revise(np.array(list(rows.values()), np.int32))
        return erased

    def reindex(self, precision: int) -> None:
        """Index places by another size of cell."""
        self.precision = precision
        rows = [row for row, record in enumerate(self.records) if record]
        self.postings.replace(rows, [entries_of(self.fields(row), precision) for row in rows])

    def _derive(self, row: int, held: stamped.Stamped) -> dict[str, Any]:
        """Set the facts that follow from an item's fields, and return those."""
        facts, fields = self.facts[row], stamped.current(held)
        is_erased = facts[DELETED] >= max(facts[LAST_ACTIVE], 0)
        if is_erased:
            self.ids[row] = ""
        expires = _bounded(fields["expires"]) if "expires" in fields else FOREVER
        facts[SERVED_UNTIL] = -FOREVER if is_erased or fields.get("hidden") else expires
        facts[AUTHOR] = feature_key("author", fields["author"]) if "author" in fields else 0
        # A date in the future would keep an item the newest for good.
        published = min(_bounded(fields["published"]), held["published"][0]) if "published" in fields else None
        facts[BORN] = facts[FIRST_SEEN] if published is None else published
        return fields


def _bounded(seconds: float) -> int:
    return max(min(int(seconds * SECOND), FOREVER), -FOREVER)


@kernel
def _touch(facts: np.ndarray, rows: np.ndarray, touched: np.ndarray) -> np.ndarray:
    """Returns the positions of the deleted items that an action brought back."""
    revived, size = np.empty(len(rows), np.int64), 0
    for i, row in enumerate(rows):
        deleted = facts[row, DELETED]
        if deleted >= max(facts[row, LAST_ACTIVE], 0):
            if touched[i, change.LAST_ACTIVE] <= deleted:
                continue
            revived[size] = i
            size += 1
        first = max(touched[i, change.FIRST_TIME], deleted + 1)
        if first < facts[row, FIRST_SEEN]:
            if facts[row, BORN] == facts[row, FIRST_SEEN]:
                facts[row, BORN] = first
            facts[row, FIRST_SEEN] = first
        facts[row, LAST_ACTIVE] = max(facts[row, LAST_ACTIVE], touched[i, change.LAST_ACTIVE])
        facts[row, EXPOSURES] += touched[i, change.EXPOSURES]
    return revived[:size]
