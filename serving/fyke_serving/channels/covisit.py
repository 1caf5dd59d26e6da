"""What people chose, lately, after the user's latest items."""

import numpy as np

from fyke_core.kernels import best_of, kernel
from fyke_core.live.pairs import Tables, shares_of
from fyke_serving.channels.base import NOTHING, Channel, Scored, strongest_seeds
from fyke_serving.query import Query

SEEDS = 8
RECENCY = (0.5 ** np.arange(SEEDS)[::-1]).astype(np.float32)
PRIOR = 3.0  # events; an item that has been followed less often counts for less


class Covisit(Channel):
    def retrieve(self, query: Query, count: int) -> Scored:
        if len(query.seeds) == 0:
            return NOTHING
        return _best(query.live.covisits.tables(), query.seeds, query.likes, count)

    def because(self, query: Query, rows: np.ndarray) -> np.ndarray:
        tables, by_seed = query.live.covisits.tables(), {}
        for back in range(min(len(query.seeds), SEEDS)):
            seed = len(query.seeds) - 1 - back
            emphasis = query.likes[seed : seed + 1] * RECENCY[-1 - back]
            by_seed[seed] = shares_of(tables, query.seeds[seed : seed + 1], emphasis, PRIOR)
        return strongest_seeds(by_seed, rows)


@kernel
def _best(tables: Tables, seeds: np.ndarray, likes: np.ndarray, count: int) -> Scored:
    used = min(len(seeds), SEEDS)
    rows, scores = shares_of(tables, seeds[-used:], likes[-used:] * RECENCY[-used:], PRIOR)
    return best_of(rows, scores, count)
