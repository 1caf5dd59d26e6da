"""Builds `deep_retrieval` (Gao et al., arXiv 2007.07203). The two towers are its user encoder and its reranker."""

import math
from functools import partial
from typing import Any

import numpy as np
import polars as pl
import torch
from torch import Tensor, nn

from fyke_core.indexes import build_index
from fyke_core.options.index import IndexOptions
from fyke_core.options.neural import DeepRetrievalOptions
from fyke_core.towers.beam import beam_search, path_codes, paths_of
from fyke_offline.job import Job
from fyke_offline.neural.batches import Batch, Epoch
from fyke_offline.neural.export import export_graph
from fyke_offline.neural.loop import Trainer
from fyke_offline.neural.paths import fit_centroids, nearest_paths, reassign
from fyke_offline.neural.starts import start_from_pretrained
from fyke_offline.neural.towers import Towers

ITEMS_PER_PATH = 8  # on average, when the number of nodes is left to the catalogue's size
_SCORING_BEAM = 12
_SCORED_CLICKS = 400_000  # in one path step, spread evenly over the items
_RERANKER_SHARE = 0.6  # of the progress bar
_JOINT_PACE = 0.1  # of the towers' tables, which are near their best by then


class PathLayer(nn.Module):
    """One of the D softmaxes. It sees the user and the embeddings of the nodes before it, the root included."""

    offsets: Tensor

    def __init__(self, dimensions: int, hidden: int, nodes: int, earlier: int) -> None:
        super().__init__()
        self.direct, self.user = nn.Linear(dimensions, nodes), nn.Linear(dimensions, hidden)
        self.nodes, self.out = nn.Embedding(earlier * nodes, hidden), nn.Linear(hidden, nodes)
        self.register_buffer("offsets", torch.arange(earlier) * nodes)
        nn.init.normal_(self.nodes.weight, std=0.5)
        self.scale = dimensions**0.5

    def forward(self, users: Tensor, paths: Tensor) -> Tensor:
        """As `beam.Layer`."""
        users = users * self.scale
        hidden = (self.user(users)[:, None] + self.nodes(paths + self.offsets).sum(dim=2)).relu()
        return (self.direct(users)[:, None] + self.out(hidden)).log_softmax(dim=2)


class Structure(Towers):
    options: DeepRetrievalOptions

    def __init__(self, job: Job, options: DeepRetrievalOptions) -> None:
        super().__init__(job, options)
        needed = max(job.data.item_count * options.paths / ITEMS_PER_PATH, options.paths, 2)
        self.nodes = options.nodes or math.ceil(needed ** (1 / options.depth))
        self.layers = nn.ModuleList(
            PathLayer(options.dimensions, options.hidden, self.nodes, layer + 1) for layer in range(options.depth)
        )
        self.paths = np.zeros((0, 0, options.depth), np.int64)  # [items, J, D], once they are placed

    def place_items(self) -> None:
        """Start from paths that follow the reranker's space: from random ones, alternation takes far longer."""
        vectors = self.all_item_vectors()
        centroids = fit_centroids(vectors, self.nodes, self.options.depth, self.random)
        self.paths = nearest_paths(vectors, centroids, self.options.paths)
        for layer, weights in zip(self.layers, centroids, strict=True):
            assert isinstance(layer, PathLayer)
            layer.direct.weight.data.copy_(self.tensor(weights / self.options.temperature / layer.scale))

    def log_probabilities(self, users: Tensor, paths: np.ndarray) -> Tensor:
        """Of each user's paths [n, J, D], as [n, J]."""
        rooted = self.tensor(np.pad(paths, ((0, 0), (0, 0), (1, 0))))
        steps = [
            layer(users, rooted[:, :, :depth]).gather(2, rooted[:, :, depth, None])
            for depth, layer in enumerate(self.layers, 1)
        ]
        return torch.cat(steps, dim=2).sum(dim=2)

    def loss(self, batch: Batch) -> Tensor:
        loss, users = self.loss_and_users(batch)
        if not len(self.paths):
            return loss
        of_paths = self.log_probabilities(users, self.paths[batch.examples(batch.items)])
        return loss - of_paths.logsumexp(dim=1) @ self.tensor(batch.weights)

    @torch.no_grad()
    def move_items(self) -> None:
        """The path step. An item's candidates are its own paths and those in its clickers' beams."""
        data, codes = self.data, path_codes(self.paths, self.nodes)
        rates = np.minimum(max(_SCORED_CLICKS / data.item_count, 1) / data.popularity[data.items], 1)
        layers, scores = [partial(self._run, layer) for layer in self.layers], []
        for batch in Epoch(data, np.ones(len(rates), np.bool_), rates, self.options, self.random).batches():
            is_drawn = batch.weights > 0
            users, items = self.user_vectors(batch)[self.tensor(is_drawn)], batch.examples(batch.items)[is_drawn]
            found, found_scores = beam_search(layers, users.cpu().numpy(), _SCORING_BEAM)
            found, own_scores = path_codes(found, self.nodes), self.log_probabilities(users, self.paths[items])
            found_scores[(found[:, :, None] == codes[items, None]).any(axis=2)] = -np.inf  # counted as its own
            both = np.exp(np.hstack((found_scores, own_scores.cpu().numpy())))
            columns = {"item": np.repeat(items, both.shape[1]), "code": np.hstack((found, codes[items])).ravel()}
            scores.append(pl.DataFrame(columns | {"score": both.ravel()}))
        self.paths = paths_of(reassign(codes, pl.concat(scores), self.options.penalty), self.nodes, self.options.depth)

    def _run(self, layer: nn.Module, users: np.ndarray, paths: np.ndarray) -> np.ndarray:
        return layer(self.tensor(users), self.tensor(paths)).cpu().numpy()


def build(job: Job) -> dict[str, Any]:
    options = job.settings.channels.deep_retrieval
    model = Structure(job, options)
    start_from_pretrained(model, job)
    trainer = Trainer(model, job.pool)
    epochs = trainer.fit(lambda share: job.progress(share * _RERANKER_SHARE))
    model.place_items()
    model.item_ids.pace = model.item_features.pace = _JOINT_PACE
    steps = options.alternations + 1

    def report(step: int, share: float) -> None:
        job.progress(_RERANKER_SHARE + (1 - _RERANKER_SHARE) * (step + share) / steps)

    for step in range(steps):
        if step:
            model.move_items()
        pace = (1, 1) if step < options.alternations else (1, 0)
        trainer.epoch(np.ones(len(model.rates), np.bool_), model.rates, pace, partial(report, step))
    build_index(model.all_item_vectors(), "cosine", IndexOptions(kind="exact"), job.out.folder)
    codes = path_codes(model.paths, model.nodes)
    distinct, sizes = np.unique(codes, return_counts=True)
    members = (np.argsort(codes, axis=None) // codes.shape[1]).astype(np.int32)
    job.out.save(item_paths=codes, path_codes=distinct, path_bounds=np.cumsum([0, *sizes]), path_items=members)
    facts = model.save(job.out)
    for depth, layer in enumerate(model.layers):
        paths = torch.zeros(1, 2, depth + 1, dtype=torch.int64)
        inputs = {"users": (torch.zeros(1, options.dimensions), []), "paths": (paths, [1])}
        export_graph(layer, job.out, f"layer{depth}", inputs)
    return facts | {"epochs": epochs + steps, "nodes": model.nodes, "depth": options.depth}
