"""Fits the blend: a small network that scores a request's candidates, trained to pick out the item chosen next."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import torch

from fyke_core import blending
from fyke_core.blending import PER_CHANNEL
from fyke_core.bundle import PartWriter
from fyke_core.options.train import TrainOptions

WIDTHS = (32, 16)
K = 20  # of the recall that judges a bundle
SURE_RANKS = 12  # a wrong candidate that no channel ranks this high is sampled, the more thinly the lower it ranks
REQUESTS_PER_STEP = 64
STEPS, FINAL_STEPS = 700, 300
CHECK_SHARE = 0.3  # of the requests choose the channels and give the score
CHANNEL_DROPOUT = 0.1
ROWS_IN_CACHE = 4096  # of the processor; all candidates at once take far longer to score
NEGLIGIBLE = 0.002  # a channel goes if no more than this share of the quality goes with it
NEGLIGIBLE_IF_COSTLY = 0.01  # a neural channel takes as long as all the rest of a request


class Example(NamedTuple):
    """One request's sampled candidates."""

    features: np.ndarray  # float16
    counts: np.ndarray  # float32: how many candidates each stands for
    gains: np.ndarray  # float32: for a wanted item, one over how many were wanted; else 0


def example_of(features: np.ndarray, ranks: np.ndarray, gains: np.ndarray, random: np.random.Generator) -> Example:
    best = ranks.view(np.uint32).min(axis=1)  # where -1, for absent, is the largest
    counts = np.where(gains > 0, 1, np.maximum((best + 1) / SURE_RANKS, 1))
    kept = random.random(len(counts)) * counts < 1
    return Example(features[kept].astype(np.float16), counts[kept].astype(np.float32), gains[kept].astype(np.float32))


@dataclass(frozen=True)
class Fitted:
    channels: tuple[str, ...]
    layers: list[np.ndarray]  # none if one channel alone is as good as any blend
    recall: float  # at K, on requests that it wasn't fitted to

    def save(self, out: PartWriter) -> dict[str, Any]:
        out.save(**{f"layer{i}": layer for i, layer in enumerate(self.layers)})
        return {"channels": self.channels, "arrays": len(self.layers)}


class _Requests:
    """Examples end to end."""

    def __init__(self, examples: list[Example]) -> None:
        self.features, self.counts, self.gains = (
            torch.from_numpy(np.concatenate(c)) for c in zip(*examples, strict=True)
        )
        lengths = torch.tensor([len(example.counts) for example in examples])
        self.size, self.owners = len(examples), torch.repeat_interleave(lengths)

    def proposed(self, active: torch.Tensor) -> torch.Tensor:
        """Which candidates an active channel proposed."""
        return (self.features[:, : len(active) * PER_CHANNEL : PER_CHANNEL][:, active] > 0).any(dim=1)

    def places(self, logits: torch.Tensor) -> tuple[np.ndarray, np.ndarray]:
        """For each wanted item with a finite logit: how many candidates come before it, and its gain."""
        scores, owners, counts, gains = logits.numpy(), self.owners.numpy(), self.counts.numpy(), self.gains.numpy()
        bounds = np.searchsorted(owners, np.arange(self.size + 1))
        wanted = np.flatnonzero((gains > 0) & np.isfinite(scores))
        rivals = (slice(bounds[owners[i]], bounds[owners[i] + 1]) for i in wanted)
        ahead = [counts[some] @ (scores[some] >= scores[i]) - 1 for i, some in zip(wanted, rivals, strict=True)]
        return np.array(ahead), gains[wanted]


class _Network:
    def __init__(self, sample: torch.Tensor, channels: int, timed: bool) -> None:
        self.active = torch.ones(channels, dtype=torch.bool)
        sizes = pairwise((sample.shape[1], *WIDTHS))
        self.layers = [part for n, m in sizes for part in (torch.randn(n, m) / n**0.5, torch.zeros(m))]
        self.layers = [layer.requires_grad_() for layer in (*self.layers, torch.randn(WIDTHS[-1]) / WIDTHS[-1])]
        self._means, self._scales = sample.mean(dim=0), 1 / sample.std(dim=0).clamp(min=0.1)
        self._usable = torch.ones(sample.shape[1], dtype=torch.bool)
        self._usable[channels * PER_CHANNEL + blending.TRENDS :] = timed

    def _used(self, active: torch.Tensor) -> torch.Tensor:
        return self._usable & torch.cat((active.repeat_interleave(PER_CHANNEL), torch.ones(blending.GENERAL).bool()))

    def folded(self, active: torch.Tensor) -> list[torch.Tensor]:
        """The layers for raw features, with those of inactive channels read as absent."""
        weights = self.layers[0] * (self._scales * self._usable)[:, None]
        return [weights * self._used(active)[:, None], self.layers[1] - self._means @ weights, *self.layers[2:]]

    def logits(self, requests: _Requests, active: torch.Tensor) -> torch.Tensor:
        layers = self.folded(active)
        blocks = [requests.features] if torch.is_grad_enabled() else requests.features.split(ROWS_IN_CACHE)
        logits = torch.cat([blending.forward(block.float(), layers, torch.relu) for block in blocks])
        return logits.masked_fill(~requests.proposed(active), -torch.inf)

    def train(self, batches: list[_Requests], steps: int, rate: float, dropout: float) -> None:
        optimiser = torch.optim.AdamW(self.layers, rate, weight_decay=0.1)
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, rate, total_steps=steps, pct_start=0.1)
        for pick in torch.cat([torch.randperm(len(batches)) for _ in range(steps // len(batches) + 1)])[:steps]:
            batch = batches[pick]
            logits = self.logits(batch, self.active & (torch.rand(len(self.active)) >= dropout)).clamp(max=60)
            totals = torch.full((batch.size,), 1e-20).index_add(0, batch.owners, logits.exp() * batch.counts)
            wanted = (batch.gains > 0) & logits.isfinite()
            loss = (totals.log()[batch.owners[wanted]] - logits[wanted]) @ batch.gains[wanted] / batch.size
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            schedule.step()


def fit_blend(examples: list[Example], channels: tuple[str, ...], timed: bool, options: TrainOptions) -> Fitted | None:
    """The best blend of the fewest channels, or None if they found too few of the wanted items to learn from."""
    found = [example for example in examples if example.gains.any()]
    if len(found) < 4 * REQUESTS_PER_STEP:
        return None
    found = [found[i] for i in np.random.default_rng(options.seed).permutation(len(found))]
    checked = int(CHECK_SHARE * len(found))
    check, fitting = _Requests(found[:checked]), _batches(found[checked:])
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(options.seed)
        network = _Network(check.features[:200_000].float(), len(channels), timed)
        # Channels are hidden at random, so that one network can stand for every subset of them.
        network.train(fitting, min(STEPS, 12 * len(fitting)), 0.02, CHANNEL_DROPOUT)
        with torch.no_grad():
            spared = [NEGLIGIBLE_IF_COSTLY if name in options.costly else NEGLIGIBLE for name in channels]
            _drop_idle_channels(network, check, np.array(spared))
            places = check.places(network.logits(check, network.active))
        ranks = check.features[:, 1 : len(channels) * PER_CHANNEL : PER_CHANNEL].float()
        alone = [check.places(column.masked_fill(column == 0, -torch.inf)) for column in ranks.T]
        best = int(np.argmax([_quality(*some) for some in alone]))
        scale = len(found) / len(examples) / checked
        if _quality(*alone[best]) >= _quality(*places):
            return Fitted((channels[best],), [], _hits(*alone[best]) * scale)
        everything = fitting + _batches(found[:checked])
        network.train(everything, min(FINAL_STEPS, 4 * len(everything)), 0.005, 0)
    layers = [layer.detach().numpy() for layer in network.folded(network.active)]
    layers[0] = layers[0][np.concatenate((np.repeat(network.active.numpy(), PER_CHANNEL), [True] * blending.GENERAL))]
    return Fitted(tuple(np.array(channels)[network.active.numpy()].tolist()), layers, _hits(*places) * scale)


def _batches(examples: list[Example]) -> list[_Requests]:
    return [_Requests(examples[i : i + REQUESTS_PER_STEP]) for i in range(0, len(examples), REQUESTS_PER_STEP)]


def _hits(ahead: np.ndarray, gains: np.ndarray) -> float:
    return float(gains[ahead < K].sum())


def _quality(ahead: np.ndarray, gains: np.ndarray) -> float:
    """Recall with a soft edge, which is less noisy than recall at any one k."""
    return float((gains / (1 + (ahead / K) ** 1.5)).sum())


def _drop_idle_channels(network: _Network, check: _Requests, negligible: np.ndarray) -> None:
    def quality(active: torch.Tensor) -> float:
        return _quality(*check.places(network.logits(check, active)))

    best = quality(network.active)
    while network.active.sum() > 1:
        subsets = [network.active.index_fill(0, channel, False) for channel in network.active.nonzero()]
        qualities = np.array(list(map(quality, subsets)))
        allowances = negligible[network.active.numpy()]
        margins = qualities - (1 - allowances) * best
        if margins.max() < 0:
            return
        chosen = int(margins.argmax())
        # Small losses add up against the best so far, apart from what a costly channel was allowed to take.
        network.active, best = subsets[chosen], max(qualities[chosen], best * (1 + NEGLIGIBLE - allowances[chosen]))
