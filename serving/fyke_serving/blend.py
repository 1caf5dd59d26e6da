"""Ways to merge channels' lists into one ranking."""

from typing import NamedTuple, Protocol

import numpy as np

from fyke_core import blending
from fyke_core.bundle import Part
from fyke_core.kernels import fast_kernel, fast_leaf_kernel, kernel
from fyke_serving.channels import CHANNELS
from fyke_serving.channels.base import Scored
from fyke_serving.query import Query

RANK_OFFSET = 10  # of reciprocal rank fusion: how far agreement between channels outweighs one channel's lead
GENERAL_WEIGHT = 0.3  # for channels that know nothing of the user's taste
GENERAL_CHANNELS = ("trending", "fresh")


class Candidates(NamedTuple):
    rows: np.ndarray  # distinct catalogue rows
    ranks: np.ndarray  # [rows, channels], from 0; -1 where the channel didn't propose the row
    scores: np.ndarray  # [rows, channels]


def merged(lists: list[Scored]) -> Candidates:
    rows, scores = zip(*lists, strict=True)
    return Candidates(*blending.merge(np.concatenate(rows), np.concatenate(scores), np.array(list(map(len, rows)))))


class Blend(Protocol):
    channels: tuple[str, ...]
    depth: int  # the fewest candidates that it wants from each

    def scores(self, query: Query, candidates: Candidates) -> np.ndarray:
        """Non-negative float32 scores."""

    def contributions(self, query: Query, candidates: Candidates) -> np.ndarray:
        """[rows, channels]: how much each channel adds to each score."""


class RankBlend:
    """Reciprocal rank fusion, which needs no training."""

    depth = 0

    def __init__(self, channels: tuple[str, ...]) -> None:
        self.channels = channels
        self._personal = np.array([GENERAL_WEIGHT if name in GENERAL_CHANNELS else 1 for name in channels], np.float32)
        # With no history to go on, a trained channel's guess is only a stale trend.
        self._stranger = np.array([GENERAL_WEIGHT if CHANNELS[name].trained else 1 for name in channels], np.float32)

    def scores(self, query: Query, candidates: Candidates) -> np.ndarray:
        return _fused(candidates.ranks, self._personal if len(query.seeds) else self._stranger)[0]

    def contributions(self, query: Query, candidates: Candidates) -> np.ndarray:
        return _fused(candidates.ranks, self._personal if len(query.seeds) else self._stranger)[1]


@kernel
def _fused(ranks: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    totals, parts = np.zeros(len(ranks), np.float32), np.zeros(ranks.shape, np.float32)
    for i in range(len(ranks)):
        for channel in range(len(weights)):
            if ranks[i, channel] >= 0:
                parts[i, channel] = weights[channel] * RANK_OFFSET / (RANK_OFFSET + ranks[i, channel])
                totals[i] += parts[i, channel]
    return totals, parts


class LearnedBlend:
    """The network that training fitted. A score is the chance that the item is the candidate chosen next."""

    depth = blending.DEPTH

    def __init__(self, part: Part) -> None:
        self.channels = tuple(part.meta["channels"])
        self._layers = [np.array(part.array(f"layer{i}")) for i in range(part.meta["arrays"])]

    def scores(self, query: Query, candidates: Candidates) -> np.ndarray:
        return _softmax(blending.forward(features_of(query, candidates), self._layers, _rectified))

    def contributions(self, query: Query, candidates: Candidates) -> np.ndarray:
        """How far each logit would fall without the channel."""
        features = features_of(query, candidates)
        logits, drops = blending.forward(features, self._layers, _rectified), []
        for channel in range(len(self.channels)):
            without = features.copy()
            without[:, channel * blending.PER_CHANNEL : (channel + 1) * blending.PER_CHANNEL] = 0
            drops.append(logits - blending.forward(without, self._layers, _rectified))
        return np.column_stack(drops).clip(0)


def features_of(query: Query, candidates: Candidates) -> np.ndarray:
    return blending.describe(query.live, *candidates, query.seed_rows, query.seed_times, query.city_key)


def _rectified(values: np.ndarray) -> np.ndarray:
    _rectify(values.ravel("K"))  # a view, as a product is contiguous
    return values


@fast_leaf_kernel
def _rectify(values: np.ndarray) -> None:
    for i in range(len(values)):
        values[i] = max(values[i], np.float32(0))


@fast_kernel
def _softmax(logits: np.ndarray) -> np.ndarray:
    chances = np.exp(logits - (logits.max() if len(logits) else np.float32(0)))
    return chances / chances.sum()
