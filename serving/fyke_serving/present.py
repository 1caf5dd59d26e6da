"""Turns a ranking into the items of a response."""

from functools import lru_cache
from typing import Any

import numpy as np

from fyke_core.api import Item, Reason
from fyke_core.kernels import kernel, leaf_kernel
from fyke_serving.pipeline import Pipeline, Ranking


class _ChannelNames(dict[int, tuple[str, ...]]):
    """From a bit mask to the names that it picks."""

    def __init__(self, channels: tuple[str, ...]) -> None:
        self._channels = channels

    def __missing__(self, mask: int) -> tuple[str, ...]:
        self[mask] = tuple(name for bit, name in enumerate(self._channels) if mask >> bit & 1)
        return self[mask]


_names_for = lru_cache(maxsize=256)(_ChannelNames)


def items_of(ranking: Ranking, pipeline: Pipeline) -> list[Item]:
    request, catalogue = pipeline.query.request, pipeline.query.live.catalogue
    rows = ranking.rows.tolist()
    names = map(_names_for(tuple(pipeline.lists)).__getitem__, ranking.masks.tolist())
    items = list(map(Item, map(catalogue.ids.__getitem__, rows), _rounded(ranking.scores).tolist(), names, strict=True))
    if request.fields:
        for item, row in zip(items, rows, strict=True):
            item.fields = _picked(catalogue.fields(row), request.fields)
    if request.explain:
        _explain(items, ranking.rows, pipeline)
    return items


@leaf_kernel
def decimal_places(scores: np.ndarray) -> int:
    """Six digits of the best score and as many places of the others: a float32 spelled in full is mostly noise."""
    if len(scores) == 0 or not np.isfinite(scores[0]):
        return 0
    return int(min(max(6 - np.floor(np.log10(abs(scores[0]) + 1e-30)), 0), 20))


@kernel
def _rounded(scores: np.ndarray) -> np.ndarray:
    rounded, scale = np.zeros(len(scores)), 10.0 ** decimal_places(scores)
    for i in range(len(scores)):
        if np.isfinite(scores[i]):
            rounded[i] = np.rint(scores[i] * scale) / scale
    return rounded


def _picked(fields: dict[str, Any], names: list[str]) -> dict[str, Any]:
    """A feature can be asked for by its own name, and `*` asks for everything."""
    if "*" in names:
        return fields
    known = {**fields.get("features", {}), **fields}
    return {name: known[name] for name in names if name in known}


def _explain(items: list[Item], rows: np.ndarray, pipeline: Pipeline) -> None:
    query, candidates, blend = pipeline.query, pipeline.candidates, pipeline.plan.blend
    contributions: dict[int, dict[str, float]] = {}
    if candidates is not None:
        by_row = zip(candidates.rows.tolist(), blend.contributions(query, candidates).tolist(), strict=True)
        contributions = {row: dict(zip(blend.channels, parts, strict=True)) for row, parts in by_row}
    reasons: dict[int, list[Reason]] = {row: [] for row in rows.tolist()}
    for name, (listed, scores) in pipeline.lists.items():
        ranks = np.flatnonzero(np.isin(listed, rows))
        causes = pipeline.model.channels[name].because(query, listed[ranks]) if len(ranks) else ranks
        for rank, cause in zip(ranks.tolist(), causes.tolist(), strict=True):
            row, seed = int(listed[rank]), query.seed_rows[cause] if cause >= 0 else -1
            because = (query.live.catalogue.ids[seed] or None) if seed >= 0 else None
            share = contributions.get(row, {}).get(name, 0)
            reasons[row].append(Reason(name, rank + 1, float(scores[rank]), share, because))
    for item, explained in zip(items, reasons.values(), strict=True):
        total = sum(reason.share for reason in explained)
        for reason in explained:
            reason.share = reason.share / total if total else 1 / len(explained)
        item.explain = sorted(explained, key=lambda reason: -reason.share)
