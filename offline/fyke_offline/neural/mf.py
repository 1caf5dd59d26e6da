"""Builds `mf`: matrix completion by squared error."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from fyke_core.indexes import build_index
from fyke_core.options.neural import MfOptions
from fyke_offline.job import Job
from fyke_offline.neural import losses, samplers
from fyke_offline.neural.batches import Batch
from fyke_offline.neural.loop import Model, Trainer
from fyke_offline.neural.tables import Table


class Factors(Model):
    """Each liked item comes with a few zeros: items that its user was only shown, or else sampled ones."""

    def __init__(self, job: Job, options: MfOptions) -> None:
        super().__init__(job, options)
        data, self.options = job.data, options
        self.users = Table(data.user_count, options.dimensions, spread=0.02)
        self.items = Table(data.item_count, options.dimensions, spread=0.02)
        self._exposed, self._spared = samplers.exposed(data), samplers.spared(data)
        self._catalogue = samplers.by_popularity(data.popularity, options.negative_power)
        self.items.weight[torch.as_tensor(self.zero_shares() + data.popularity == 0)] = 0  # never trained

    def user_vectors(self, batch: Batch) -> Tensor:
        return self.users(batch.users)

    def item_vectors(self, items: np.ndarray) -> Tensor:
        return self.items.distinct(items)

    def loss(self, batch: Batch) -> Tensor:
        shown = samplers.draw_own(self._exposed, batch.users, self.options.zeros_per_positive, self.random)
        sampled = self._catalogue.draw(shown.shape, self.random)
        sampled[samplers.holds(self._spared, batch.users, sampled)] = -1  # whose vector is zero, and so its error
        users = self.user_vectors(batch)
        items = self.items(np.column_stack((batch.examples(batch.items), np.where(shown >= 0, shown, sampled))))
        scores = (items * users[:, None]).sum(dim=2)
        errors = losses.squared(
            scores[:, 0], self.tensor(self.data.likes[batch.examples(batch.positions)]), scores[:, 1:]
        )
        lengths = users.square().sum(dim=1) + items[:, 0].square().sum(dim=1)
        return (errors + self.options.regularisation * lengths) @ self.tensor(batch.weights)

    def zero_shares(self) -> np.ndarray:
        """Each item's share of all the zeros of an epoch."""
        likes, shown = np.diff(self.data.indptr), np.diff(self._exposed.indptr)
        from_exposures = (likes / np.maximum(shown, 1)) @ self._exposed
        return (from_exposures + likes[shown == 0].sum() * self._catalogue.shares) / likes.sum()


def build(job: Job) -> dict[str, Any]:
    options = job.settings.channels.mf
    model = Factors(job, options)
    epochs = Trainer(model, job.pool).fit(job.progress)
    vectors = model.all_item_vectors()
    build_index(vectors, "inner_product", options.index, job.out.folder)
    # Serving solves for the user's vector from their live history. This is what each like adds to those equations.
    zeros = options.zeros_per_positive * (vectors.T * model.zero_shares()) @ vectors
    job.out.save(ridge=zeros + options.regularisation * np.eye(options.dimensions))
    return {"epochs": epochs, "dimensions": options.dimensions}
