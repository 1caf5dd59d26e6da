"""A small factorisation learned from the feed, one gradient step an action.

It scores how much likelier an item is for someone with a given history than for everyone else right now: each step
is a softmax between the chosen item and others that were just chosen, so popularity cancels out. Unlike a trained
tower it knows an item from its first clicks, as a seed and as a result. The learned blend reads it.
"""

from typing import Any

import numpy as np

from fyke_core.arrays import grown
from fyke_core.kernels import fast_kernel, fast_leaf_kernel, mix
from fyke_core.keytable import find_row
from fyke_core.prefetch import prefetch
from fyke_core.state import transition
from fyke_core.state.transition import CONTEXT, PRECEDING

DIMENSIONS = 32
RATE = 0.6  # of Adagrad
MAX_GRADIENT_SUM = 1000.0  # so that a popular item keeps adapting
RIVALS, RECENT = 10, 1024  # negatives a step, and the latest actions that they are drawn from
CITY_SLOTS, CITY_WEIGHT = 1024, 0.7
RECENCY = 0.98
SESSION_HALF_LIFE = 1800.0  # seconds between two actions that halve their link, down to a floor
MAX_STEPS_PER_SECOND = 2000  # of event time; on a busier site the rest add cost and little else
MAX_HEAT = 16


Model = tuple[np.ndarray, ...]
"""The arrays of `Tastes` that go by slot, in the order of `_BY_SLOT`."""

_BY_SLOT = ("owners", "heat", "vectors", "gradient_sums")


class Tastes:
    """Cities share the first slots by hash; a catalogue row has the slot `CITY_SLOTS + row % capacity`."""

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity  # items, at 272 bytes each
        self.owners = np.zeros(0, np.int32)  # catalogue rows, or -1
        self.heat = np.zeros(0, np.int32)  # rises with the owner's actions, falls with others', who take over at zero
        self.vectors = np.zeros((0, 2, DIMENSIONS), np.float32)  # as a seed, and as a result
        self.gradient_sums = np.zeros((0, 2), np.float32)
        self.recent = np.zeros(RECENT, np.int32)
        self.counters = np.zeros(3, np.int64)  # steps ever; the current second; steps in it
        self.reserve(0)

    def reserve(self, size: int) -> None:
        slots = CITY_SLOTS + min(size, self.capacity)
        if slots > len(self.owners):
            for name in _BY_SLOT:
                longer = grown(getattr(self, name), slots, -1 if name == "owners" else 0)
                setattr(self, name, longer[: CITY_SLOTS + self.capacity])

    def learn(self, table: np.ndarray, signals: np.ndarray, votes: np.ndarray, contexts: np.ndarray) -> None:
        """`table` is the catalogue's key table; the rest are as in `transition.Outcome`."""
        model = self.owners, self.heat, self.vectors, self.gradient_sums
        _learn(model, self.capacity, self.recent, self.counters, table, signals, votes, contexts)


@fast_leaf_kernel
def _slot(owners: np.ndarray, capacity: int, row: int) -> int:
    slot = CITY_SLOTS + row % capacity
    return slot if row >= 0 and owners[slot] == row else -1


@fast_leaf_kernel
def _claim(model: Model, capacity: int, row: int) -> int:
    owners, heat, vectors, gradient_sums = model
    slot = CITY_SLOTS + row % capacity
    heat[slot] = min(heat[slot] + (1 if owners[slot] == row else -1), MAX_HEAT)
    if heat[slot] < 0:
        owners[slot], heat[slot], gradient_sums[slot, 0], gradient_sums[slot, 1] = row, 0, 0, 0
        for d in range(DIMENSIONS):
            vectors[slot, 0, d] = (np.int64(mix(row * DIMENSIONS + d) >> np.uint64(48)) - 32768) * 2.6e-6
            vectors[slot, 1, d] = 0
    return slot if owners[slot] == row else -1


@fast_kernel
def _pool(
    owners: np.ndarray, vectors: np.ndarray, capacity: int, rows: np.ndarray, gaps: np.ndarray, city: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A user's vector from their items, newest first; and the slots and weights that it is the sum of."""
    slots, weights, size = np.empty(len(rows) + 1, np.int64), np.empty(len(rows) + 1, np.float32), 0
    recency, squares = 1.0, 1e-9
    for back, row in enumerate(rows):
        slots[size] = _slot(owners, capacity, row)
        weights[size] = recency * (0.5 + (np.exp2(-gaps[back] / SESSION_HALF_LIFE) if back < PRECEDING else 0))
        if slots[size] >= 0:
            squares += weights[size] ** 2
            size += 1
        recency *= RECENCY
    for i in range(size):
        weights[i] /= np.sqrt(squares)
    if city:
        slots[size], weights[size] = city % CITY_SLOTS, CITY_WEIGHT
        size += 1
    user = np.zeros(DIMENSIONS, np.float32)
    for i in range(size):
        for d in range(DIMENSIONS):
            user[d] += weights[i] * vectors[slots[i], 0, d]
    return user, slots[:size], weights[:size]


@fast_leaf_kernel
def _logit(vectors: np.ndarray, slot: int, user: np.ndarray) -> Any:
    total = np.float32(0)
    for d in range(DIMENSIONS):
        total += user[d] * vectors[np.uint64(slot), 1, d]
    return min(max(total, -20.0), 20.0)


@fast_kernel
def affinities(
    owners: np.ndarray,
    vectors: np.ndarray,
    capacity: int,
    rows: np.ndarray,
    seed_rows: np.ndarray,
    idle: np.ndarray,
    city: int,
) -> np.ndarray:
    """Logits for the rows. Seeds come oldest first, with the seconds since each."""
    gaps = np.maximum(idle[::-1][:PRECEDING], 0).astype(np.float32)
    user = _pool(owners, vectors, capacity, seed_rows[::-1][:CONTEXT].copy(), gaps, city)[0]
    slots, logits = np.empty(len(rows), np.int64), np.zeros(len(rows), np.float32)
    for i, row in enumerate(rows):  # a loop of its own, so that the cache misses overlap
        slots[i] = _slot(owners, capacity, row)
        prefetch(vectors, (2 * slots[i] + 1) * DIMENSIONS)
        prefetch(vectors, (2 * slots[i] + 2) * DIMENSIONS - 1)
    for i in range(len(rows)):
        if slots[i] >= 0:
            logits[i] = _logit(vectors, slots[i], user)
    return logits


@fast_kernel
def _learn(
    model: Model,
    capacity: int,
    recent: np.ndarray,
    counters: np.ndarray,
    table: np.ndarray,
    signals: np.ndarray,
    votes: np.ndarray,
    contexts: np.ndarray,
) -> None:
    owners, vectors = model[0], model[2]
    rows, rivals = np.empty(CONTEXT, np.int32), np.empty(1 + RIVALS, np.int64)
    for i, signal in enumerate(signals):
        second, row = signal[transition.SIGNAL_TIME] // 1_000_000_000, find_row(table, signal[transition.SIGNAL_KEY])
        counters[1], counters[2] = second, counters[2] + 1 if second == counters[1] else 1
        draw = np.int64(mix(signal[transition.SIGNAL_KEY] + counters[0]) >> np.uint64(48))
        if row < 0 or counters[2] > MAX_STEPS_PER_SECOND or draw >= votes[i, 0] * 65536:
            continue
        context = contexts[signal[transition.SIGNAL_BEGIN] : signal[transition.SIGNAL_END]]
        for back, key in enumerate(context):
            rows[back] = find_row(table, key)
        rivals[0], count = _claim(model, capacity, row), 1
        for rival in range(RIVALS if counters[0] else 0):
            other = recent[np.int64(mix(counters[0] * RIVALS + rival) >> np.uint64(1)) % min(counters[0], RECENT)]
            is_theirs = False
            for back in range(len(context)):
                is_theirs |= rows[back] == other
            rivals[count] = _slot(owners, capacity, other)
            count += rivals[count] >= 0 and not is_theirs
        recent[counters[0] % RECENT] = row
        counters[0] += 1
        if rivals[0] >= 0 and len(context):
            pooled = _pool(
                owners, vectors, capacity, rows[: len(context)], votes[i, 1:], signal[transition.SIGNAL_CITY]
            )
            _step(model, rivals[:count], *pooled)


@fast_kernel
def _step(model: Model, rivals: np.ndarray, user: np.ndarray, slots: np.ndarray, weights: np.ndarray) -> None:
    """One Adagrad step towards the first of the rivals."""
    vectors, gradient_sums = model[2], model[3]
    errors, gradient = np.empty(len(rivals), np.float32), np.zeros(DIMENSIONS, np.float32)
    for i, slot in enumerate(rivals):
        errors[i] = np.exp(_logit(vectors, slot, user))
    total, user_square = errors.sum(), _square(user)
    for i, slot in enumerate(rivals):
        error = np.float32(errors[i] / total - (i == 0))
        gradient_sums[slot, 1] = min(gradient_sums[slot, 1] + error * error * user_square, MAX_GRADIENT_SUM)
        step = np.float32(RATE * error / np.sqrt(1 + gradient_sums[slot, 1]))
        for d in range(DIMENSIONS):
            gradient[d] += error * vectors[slot, 1, d]
            vectors[slot, 1, d] -= step * user[d]
    gradient_square = _square(gradient)
    for i, slot in enumerate(slots):
        gradient_sums[slot, 0] = min(gradient_sums[slot, 0] + gradient_square * weights[i] ** 2, MAX_GRADIENT_SUM)
        step = np.float32(RATE * weights[i] / np.sqrt(0.1 + gradient_sums[slot, 0]))
        for d in range(DIMENSIONS):
            vectors[slot, 0, d] -= step * gradient[d]


@fast_leaf_kernel
def _square(vector: np.ndarray) -> np.float32:
    total = np.float32(0)
    for d in range(DIMENSIONS):
        total += vector[d] * vector[d]
    return total
