"""How much each of a user's past items counts, by its place in their history."""

import numpy as np

from fyke_core.kernels import kernel

_LONGEST = 10_000  # seeds further back weigh as this one does


def recency_curve(power: float) -> np.ndarray:
    """The weight `n ** -power` of the nth newest seed."""
    return (np.arange(1, _LONGEST + 1) ** -float(power)).astype(np.float32)


@kernel
def seed_weights(likes: np.ndarray, times: np.ndarray, curve: np.ndarray) -> np.ndarray:
    """Each seed's `like` times its recency. Seeds with equal times have no known order, so they share their places."""
    size = len(likes)
    weights = np.empty(size, np.float32)
    begin, total = 0, np.float32(0)
    for last in range(size):
        total += curve[min(size - 1 - last, len(curve) - 1)]
        if last + 1 == size or times[last + 1] != times[last]:
            for seed in range(begin, last + 1):
                weights[seed] = likes[seed] * total / np.float32(last + 1 - begin)
            begin, total = last + 1, np.float32(0)
    return weights
