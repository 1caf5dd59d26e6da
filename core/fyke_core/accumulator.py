"""Summing weights by row and keeping the best: the inner loop of every neighbour method, in training and serving."""

from typing import Any

import numpy as np

from fyke_core.kernels import best_first, kernel, leaf_kernel

_SAMPLED_WINNERS = 12


@kernel
def new_accumulator(rows: int) -> tuple[np.ndarray, np.ndarray]:
    """A zero sum for each row, and room to list the rows whose sums have left zero."""
    return np.zeros(rows, np.float32), np.empty(rows + 1, np.int32)


@leaf_kernel
def add_to(sums: np.ndarray, listed: np.ndarray, size: int, row: Any, weight: Any) -> int:
    """Add a float32 weight that isn't negative. Returns the new `size` of the list."""
    held = sums[np.uint32(row)]
    listed[np.uint32(size)] = row  # kept only if new; a branch here would be mispredicted half the time
    sums[np.uint32(row)] = held + weight
    return size + ((held == 0) & (weight > 0))


@kernel
def drain(sums: np.ndarray, listed: np.ndarray, size: int, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The `count` listed rows with the highest positive sums, and those sums, best first. Zeroes the sums."""
    scores = np.empty(size, np.float32)
    for i in range(size):
        scores[i] = sums[np.uint32(listed[i])]
        sums[np.uint32(listed[i])] = 0
    floor, kept = _floor(scores, count), 0
    for i in range(size):
        score = scores[np.uint32(kept)] = scores[i]
        listed[np.uint32(kept)] = listed[i]
        kept += (score >= floor) & (score > 0)
    positions = best_first(scores[:kept], count)
    best_rows, best_scores = np.empty(len(positions), np.int32), np.empty(len(positions), np.float32)
    for i in range(len(positions)):
        best_rows[i], best_scores[i] = listed[positions[i]], scores[positions[i]]
    return best_rows, best_scores


@kernel
def _floor(scores: np.ndarray, count: int) -> np.float32:
    """A score that at least `count` reach, and seldom many more, guessed from a sample; or zero."""
    if len(scores) < 4 * count + 256:
        return np.float32(0)
    stride = max(count // _SAMPLED_WINNERS, 8)
    sample = np.empty(len(scores) // stride, np.float32)
    for i in range(len(sample)):
        sample[i] = scores[i * stride]
    floor = sample[best_first(sample, 3 * count // (2 * stride) + 3)[-1]]
    reached = 0
    for i in range(len(scores)):
        reached += scores[i] >= floor
    return floor if reached >= count else np.float32(0)
