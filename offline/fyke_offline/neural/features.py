"""The feature embeddings of items and users, as training sees them."""

from typing import Any

import numpy as np
from torch import Tensor

from fyke_core.bundle import Part, PartWriter
from fyke_core.towers.vocabulary import Vocabulary
from fyke_offline.dataset import Dataset
from fyke_offline.neural.tables import Bags, Table, gather


class FeatureTable(Table):
    """For one kind of holder, `item` or `user`. `fyke_core.towers.saved.Features` reads what it saves."""

    def __init__(self, data: Dataset, kind: str, dimensions: int, previous: Part | None = None) -> None:
        holders = data.item_fields if kind == "item" else data.user_fields
        vocabulary = holders.vocabulary(Vocabulary.load(previous, kind) if previous else None)
        super().__init__(len(vocabulary.keys), dimensions)
        self.kind, self.vocabulary, self.bags = kind, vocabulary, Bags.of(holders, vocabulary)
        self._has_more_than_cities = bool(holders.names() - {"city"})

    def of(self, holders: np.ndarray) -> Tensor:
        """The pooled features of holders that may repeat."""
        distinct, copies = np.unique(holders, return_inverse=True)
        return gather(self.pooled(self.bags.take(distinct)), copies)

    def save(self, out: PartWriter) -> dict[str, Any]:
        """Returns what belongs in the part's facts."""
        return self.vocabulary.save(out, self.kind) | {f"{self.kind}_fields": self._has_more_than_cities}
