"""A worker's latest answers by request ID, so that a click can be joined to the channels that earned it."""

import secrets
from itertools import accumulate

import numpy as np

REMEMBERED_ITEMS = 2_000_000  # at 12 bytes each
ANSWER_OVERHEAD = 16  # in items
BLOCK = 64  # answers that are packed together. Thousands of small arrays, freed long after, would each miss the cache

Kind = tuple[str, tuple[str, ...]]
"""A variant and its channels."""
Answer = tuple[Kind, np.ndarray, np.ndarray]
"""With each item's catalogue row and bit mask of channels."""
_Block = tuple[tuple[Kind, ...], list[int], np.ndarray, np.ndarray]


class RecentAnswers:
    def __init__(self) -> None:
        self._prefix, self._count, self._items = secrets.token_hex(6), 0, 0
        self._loose: list[Answer] = []
        self._blocks: dict[int, _Block] = {}

    def add(self, answer: Answer) -> str:
        """Returns its request ID."""
        request_id = f"{self._prefix}-{self._count:x}"
        self._loose.append(answer)
        self._count += 1
        if len(self._loose) == BLOCK:
            self._pack()
        return request_id

    def get(self, request_id: str) -> Answer | None:
        prefix, _, number = request_id.partition("-")
        if prefix != self._prefix or not number or number.strip("0123456789abcdef"):
            return None
        block, place = divmod(int(number, 16), BLOCK)
        if block in self._blocks:
            kinds, bounds, rows, masks = self._blocks[block]
            span = slice(bounds[place], bounds[place + 1])
            return kinds[place], rows[span], masks[span]
        return self._loose[place] if block == self._count // BLOCK and place < len(self._loose) else None

    def _pack(self) -> None:
        kinds, rows, masks = zip(*self._loose, strict=True)
        bounds = list(accumulate(map(len, rows), initial=0))
        self._blocks[self._count // BLOCK - 1] = kinds, bounds, np.concatenate(rows), np.concatenate(masks)
        self._loose, self._items = [], self._items + bounds[-1] + BLOCK * ANSWER_OVERHEAD
        while self._items > REMEMBERED_ITEMS:
            self._items -= self._blocks.pop(next(iter(self._blocks)))[1][-1] + BLOCK * ANSWER_OVERHEAD
