"""The two towers with their tables, and what they are trained to do."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from fyke_core.bundle import Part, PartWriter
from fyke_core.options.neural import TowerOptions
from fyke_core.towers.modules import ItemTower, UserTower
from fyke_offline.job import Job
from fyke_offline.neural import losses, samplers
from fyke_offline.neural.batches import Batch
from fyke_offline.neural.export import export_graph, save_weights
from fyke_offline.neural.features import FeatureTable
from fyke_offline.neural.loop import Model
from fyke_offline.neural.tables import Table, gather
from fyke_offline.neural.views import Seen, Views

_CONTRASTED_ITEMS = 256  # a batch
_USER_ID_DROPOUT = 0.5  # so that the history alone must work too
_USER_ID_PACE = 0.1  # of its steps, which land beside a unit vector


class Towers(Model):
    def __init__(self, job: Job, options: TowerOptions, previous: Part | None = None) -> None:
        """With `previous`, its vocabularies keep their meaning, and only the job's unseen interactions are examples."""
        super().__init__(job, options)
        data, size = job.data, options.dimensions
        self.options = options
        self.item_features = FeatureTable(data, "item", size, previous)
        self.user_features = FeatureTable(data, "user", size, previous)
        self.item_ids = Table(data.item_count, size)
        self.item_ids.weight[torch.as_tensor(data.popularity == 0)] = 0  # never trained, so only noise
        has_id = np.diff(data.indptr) >= options.user_id_items
        self.user_keys, self._id_rows = data.user_keys[has_id], np.where(has_id, np.cumsum(has_id) - 1, -1)
        self.user_ids = Table(len(self.user_keys), size, spread=0, pace=_USER_ID_PACE)
        self.item_tower = ItemTower(size)
        self.user_tower = UserTower(size, options.history, options.hidden, options.dropout)
        self.rates = samplers.positive_rates(data, options.positive_power)
        if previous and job.unseen is not None:
            self.rates *= job.unseen
        self._negatives = samplers.Negatives(data, self.rates, options, self.random)
        self._hard = samplers.rejected(data) > self._negatives.spared
        bags = self.item_features.bags  # without features, a view that hides the ID would show nothing
        self._views = Views(bags, self.random) if options.self_supervision and len(bags.tokens) else None

    def item_vectors(self, items: np.ndarray) -> Tensor:
        bags, ids = self.item_features.bags.take(items), self.item_ids.distinct(items)
        if self.training and len(bags.tokens):
            is_kept = (self.random.random(len(items)) >= self.options.id_dropout) | (bags.lengths == 0)
            ids = ids * self.tensor(is_kept)[:, None]
        return self.item_tower(ids, self.item_features.pooled(bags))

    def user_vectors(self, batch: Batch) -> Tensor:
        return self._users(batch, self._vectors_of(batch.items[:, :-1])[0])

    def _vectors_of(self, *groups: np.ndarray) -> list[Tensor]:
        """The item vectors of several arrays of rows, from one pass of the item tower."""
        items, copies = np.unique(np.concatenate([group.ravel() for group in groups]), return_inverse=True)
        vectors = gather(self.item_vectors(items), copies).split([group.size for group in groups])
        return [part.reshape(*group.shape, -1) for group, part in zip(groups, vectors, strict=True)]

    def _users(self, batch: Batch, history: Tensor) -> Tensor:
        users, id_rows = batch.users.reshape(len(history), -1), self._id_rows[batch.users]
        if self.training:
            id_rows = np.where(self.random.random(len(id_rows)) < _USER_ID_DROPOUT, -1, id_rows)
        ids, profiles = self.user_ids(id_rows.reshape(users.shape)), self.user_features.of(users)
        likes, distances = self.tensor(batch.likes), self.tensor(batch.distances)
        return self.user_tower(history, likes, distances, profiles, ids).flatten(0, 1)

    def loss(self, batch: Batch) -> Tensor:
        return self.loss_and_users(batch)[0]

    def loss_and_users(self, batch: Batch) -> tuple[Tensor, Tensor]:
        hard = samplers.draw_own(self._hard, batch.users, self.options.negatives_per_positive, self.random)
        each, users = self._listwise(batch, hard) if self.options.loss == "listwise" else self._separate(batch, hard)
        loss = each @ self.tensor(batch.weights)
        if self._views:
            loss = loss + self.options.self_supervision * float(batch.weights.sum()) * self._contrast(self._views)
        return loss, users

    def _listwise(self, batch: Batch, hard: np.ndarray) -> tuple[Tensor, Tensor]:
        targets, shared = batch.examples(batch.items), self._negatives.shared(batch)
        has_hard = np.flatnonzero(hard[:, 0] >= 0)
        groups = (batch.items[:, :-1], targets, shared.items, *([hard[has_hard]] if len(has_hard) else []))
        history, positives, negatives, *hard_negatives = self._vectors_of(*groups)
        users = self._users(batch, history)
        scaled = users / self.options.temperature
        each = losses.sampled_softmax(scaled, positives, negatives, shared)
        if hard_negatives:
            index, share = self.tensor(has_hard), self.options.hard_share
            logits = (hard_negatives[0] * scaled[index, None]).sum(dim=2)
            against_hard = losses.listwise((scaled * positives).sum(dim=1)[index], logits.logsumexp(dim=1))
            each = each.index_add(0, index, share * (against_hard - each[index]))
        return each, users

    def _separate(self, batch: Batch, hard: np.ndarray) -> tuple[Tensor, Tensor]:
        options = self.options
        easy, counted = self._negatives.separate(batch, options.negatives_per_positive)
        is_hard = (hard >= 0) & (self.random.random(hard.shape) < options.hard_share)
        candidates = np.column_stack((batch.examples(batch.items), np.where(is_hard, hard, easy)))
        history, vectors = self._vectors_of(batch.items[:, :-1], candidates)
        users = self._users(batch, history)
        cosines = (vectors * users[:, None]).sum(dim=2)
        loss, constant = {
            "pointwise": (losses.pointwise, options.temperature),
            "hinge": (losses.hinge, options.margin),
            "logistic": (losses.logistic, options.temperature),
        }[options.loss]
        return loss(cosines[:, 0], cosines[:, 1:], self.tensor(counted | is_hard), constant), users

    def _contrast(self, views: Views) -> Tensor:
        """Items are drawn uniformly, so the long tail is trained as much as the head."""
        items = np.unique(self.random.integers(self.data.item_count, size=_CONTRASTED_ITEMS))
        bags, ids = self.item_features.bags.take(items), self.item_ids.distinct(items)

        def vectors(seen: Seen) -> Tensor:
            features = self.item_features.pooled(bags._replace(weights=bags.weights * seen.entries))
            return self.item_tower(ids * self.tensor(seen.ids)[:, None], features)

        first, second = views.pair(self.options.views[self.random.integers(len(self.options.views))], bags)
        return losses.contrastive(vectors(first), vectors(second), self.options.temperature).mean()

    def save(self, out: PartWriter) -> dict[str, Any]:
        """Writes what `fyke_serving.channels.towers.UserEncoder` reads, and returns the part's facts."""
        save_weights(self, out)
        out.save(user_keys=self.user_keys)
        size, length = self.options.dimensions, self.options.history
        inputs = {
            "history": (torch.zeros(1, length, size), [0, 1]),
            "likes": (torch.ones(1, 1, length), [0, 2]),
            "distances": (torch.arange(length)[None], [1]),
            "profiles": (torch.zeros(1, 1, size), [0]),
            "ids": (torch.zeros(1, 1, size), [0]),
        }
        export_graph(self.user_tower, out, "user", inputs)
        export_graph(self.item_tower, out, "item", {name: (torch.ones(2, size), [0]) for name in ("ids", "features")})
        shapes = {"dimensions": size, "history": length, "hidden": self.options.hidden}
        return shapes | self.item_features.save(out) | self.user_features.save(out)
