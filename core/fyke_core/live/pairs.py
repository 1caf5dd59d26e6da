"""Decayed counts of what follows what, in bounded memory: items after an item, or items within a city."""

import numpy as np

from fyke_core.arrays import grown
from fyke_core.kernels import kernel, leaf_kernel
from fyke_core.keytable import KeyTable, find_row
from fyke_core.scratch import summed

# However long a source was idle, one event fades its counts by no more than this. So a slow catalogue, where events
# are days apart, still remembers each source's last few dozen.
STRONGEST_FADE = 0.95

Tables = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]


class PairCounts:
    """Each of at most `capacity` sources keeps its `width` heaviest targets, at 8 bytes each."""

    def __init__(self, capacity: int, width: int, half_life: float) -> None:
        self._capacity, self._half_life = capacity, half_life
        self.sources = KeyTable()
        self.slots = np.zeros(0, np.int32)  # by source, or -1
        self.used = self.hand = 0
        # By slot.
        self.owners = np.zeros(0, np.int32)
        self.updated = np.zeros(0)
        self.totals = np.zeros(0, np.float32)
        self.targets = np.zeros((0, width), np.int32)  # catalogue rows
        self.weights = np.zeros((0, width), np.float32)  # 0 in free places

    def add(self, source_keys: np.ndarray, targets: np.ndarray, seconds: np.ndarray, weights: np.ndarray) -> None:
        sources = self.sources.add(source_keys)
        self.slots = grown(self.slots, self.sources.size, -1)
        needed = min(self.sources.size, self._capacity)
        if needed > len(self.owners):
            for name in ("owners", "updated", "totals", "targets", "weights"):
                setattr(self, name, grown(getattr(self, name), needed)[: self._capacity])
        held = (self.slots, self.owners, self.updated, self.totals, self.targets, self.weights)
        self.used, self.hand = _add(held, self.used, self.hand, self._half_life, sources, targets, seconds, weights)

    def tables(self) -> Tables:
        """What kernels read."""
        return self.sources.slots, self.slots, self.totals, self.targets, self.weights

    def forget(self, source_key: int) -> None:
        source = self.sources.rows(np.array([source_key]))[0]
        if source >= 0 and self.slots[source] >= 0:
            self.weights[self.slots[source]] = self.totals[self.slots[source]] = 0


@leaf_kernel
def _add(
    held: tuple[np.ndarray, ...],
    used: int,
    hand: int,
    half_life: float,
    sources: np.ndarray,
    rows: np.ndarray,
    seconds: np.ndarray,
    amounts: np.ndarray,
) -> tuple[int, int]:
    slots, owners, updated, totals, targets, weights = held
    for i, source in enumerate(sources):
        slot = slots[source]
        if slot < 0:
            if used < len(owners):
                slot, used = used, used + 1
            else:  # the longest idle of the next few makes way
                slot = hand
                for _ in range(8):
                    hand = (hand + 1) % used
                    slot = hand if updated[hand] < updated[slot] else slot
                slots[owners[slot]] = -1
            slots[source], owners[slot], updated[slot], totals[slot] = slot, source, seconds[i], 0
            weights[slot] = 0
        fade = np.float32(np.exp2(-abs(seconds[i] - updated[slot]) / half_life))
        amount = amounts[i]
        if seconds[i] > updated[slot]:
            fade, updated[slot] = max(fade, np.float32(STRONGEST_FADE)), seconds[i]
        else:  # a late event fades instead, but not where it has little to compete with
            amount, fade = amount * max(fade, np.float32(1) / (1 + totals[slot])), np.float32(1)
        totals[slot] = totals[slot] * fade + amount
        _count(targets[slot], weights[slot], rows[i], amount, fade)
    return used, hand


@leaf_kernel
def _count(targets: np.ndarray, weights: np.ndarray, row: int, amount: float, fade: np.float32) -> None:
    # Each loop is kept simple enough for SIMD. Non-negative floats order as their bits do.
    place = -1
    for j in range(len(targets)):
        weights[j] = weights[j] * fade if weights[j] > np.float32(1e-20) else np.float32(0)
        place = j if targets[j] == row else place
    if place < 0:
        bits, lightest = weights.view(np.int32), np.int64(1) << 62
        for j in range(len(targets)):
            lightest = min(lightest, (np.int64(bits[j]) << 20) | j)
        place = int(lightest & 0xFFFFF)
        targets[place], weights[place] = row, 0
    weights[place] += amount


@kernel
def shares_of(
    tables: Tables, source_keys: np.ndarray, emphasis: np.ndarray, prior: float
) -> tuple[np.ndarray, np.ndarray]:
    """The sources' targets, each with the sum of its shares of them. `prior` discounts sources seen little."""
    table, slots, totals, targets, weights = tables
    room = len(source_keys) * targets.shape[1]
    rows, scores, size = np.empty(room, np.int32), np.empty(room, np.float32), 0
    for i in range(len(source_keys)):
        source = find_row(table, source_keys[i])
        slot = slots[source] if source >= 0 else -1
        if slot >= 0:
            scale, held = np.float32(emphasis[i] / (totals[slot] + prior)), np.uint64(slot)
            for j in range(targets.shape[1]):
                weight = weights[held, j]
                rows[np.uint64(size)], scores[np.uint64(size)] = targets[held, j], weight * scale
                size += weight > 0
    return summed(rows[:size], scores[:size]) if len(source_keys) > 1 else (rows[:size], scores[:size])
