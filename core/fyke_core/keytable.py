"""A hash table from int64 keys to dense rows, usable inside kernels."""

import numpy as np

from fyke_core.kernels import kernel, leaf_kernel, mix


class KeyTable:
    """Numbers keys 0, 1, 2... in the order they are first added."""

    def __init__(self, keys: np.ndarray | None = None) -> None:
        self.size = 0
        self.slots = np.zeros((16, 2), np.int64)  # (key, row + 1), side by side for one cache miss a lookup
        if keys is not None:
            self.add(np.array(keys, np.int64))

    def rows(self, keys: np.ndarray) -> np.ndarray:
        """Each key's int32 row, or -1."""
        return find_rows(self.slots, keys)

    def add(self, keys: np.ndarray) -> np.ndarray:
        """Each key's row, giving unknown keys the next free ones."""
        needed = 2 * (self.size + len(keys))
        if needed > len(self.slots):
            self.slots = _rehashed(self.slots, 1 << needed.bit_length())
        rows, self.size = _add(self.slots, self.size, keys)
        return rows


@leaf_kernel
def _slot(slots: np.ndarray, key: int) -> int:
    mask = len(slots) - 1
    slot = np.int64(mix(key) & np.uint64(mask))
    while slots[slot, 1] != 0 and slots[slot, 0] != key:
        slot = (slot + 1) & mask
    return slot  # type: ignore[return-value]


@leaf_kernel
def find_row(slots: np.ndarray, key: int) -> int:
    return slots[_slot(slots, key), 1] - 1


@kernel
def find_rows(slots: np.ndarray, keys: np.ndarray) -> np.ndarray:
    rows = np.empty(len(keys), np.int32)
    for i in range(len(keys)):
        rows[i] = find_row(slots, keys[i])
    return rows


@kernel
def _add(slots: np.ndarray, size: int, keys: np.ndarray) -> tuple[np.ndarray, int]:
    rows = np.empty(len(keys), np.int32)
    for i in range(len(keys)):
        slot = _slot(slots, keys[i])
        if slots[slot, 1] == 0:
            size += 1
            slots[slot, 0], slots[slot, 1] = keys[i], size
        rows[i] = slots[slot, 1] - 1
    return rows, size


@kernel
def _rehashed(slots: np.ndarray, capacity: int) -> np.ndarray:
    larger = np.zeros((capacity, 2), np.int64)
    for old in range(len(slots)):
        if slots[old, 1] != 0:
            slot = _slot(larger, slots[old, 0])
            larger[slot, 0], larger[slot, 1] = slots[old, 0], slots[old, 1]
    return larger
