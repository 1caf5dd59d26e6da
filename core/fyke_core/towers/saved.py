"""Reads a trained part's weights, and looks up the inputs of its towers, with no torch."""

from collections.abc import Callable, Sequence

import numpy as np
from safetensors import safe_open

from fyke_core.bundle import Part
from fyke_core.features import Fields
from fyke_core.ids import key_of
from fyke_core.keytable import KeyTable
from fyke_core.towers.vocabulary import Vocabulary

WEIGHTS = "weights.safetensors"
_CITY = key_of("city")


def read_weights(part: Part, prefix: str) -> dict[str, np.ndarray]:
    """The arrays whose names start with `prefix`, by the rest of their names."""
    with safe_open(part.folder / WEIGHTS, framework="numpy") as file:
        names = [name for name in file.keys() if name.startswith(prefix)]  # noqa: SIM118
        return {name.removeprefix(prefix): file.get_tensor(name) for name in names}


def read_table(part: Part, name: str) -> np.ndarray:
    """An embedding table, with a row of zeros at the end for row -1 to find."""
    table = read_weights(part, f"{name}.")["weight"]
    return np.vstack((table, np.zeros((1, table.shape[1]), np.float32)))


class Features:
    """The feature embeddings of one kind of holder: `item` or `user`."""

    def __init__(self, part: Part, kind: str) -> None:
        self.vocabulary, self.table = Vocabulary.load(part, kind), read_table(part, f"{kind}_features")

    def pooled(self, holders: Sequence[Fields]) -> np.ndarray:
        owners, rows, weights, _ = self.vocabulary.encode(holders)
        sums = np.zeros((len(holders), self.table.shape[1]), np.float32)
        np.add.at(sums, owners, self.table[rows] * weights[:, None])
        return sums


class Profiles(Features):
    def __init__(self, part: Part) -> None:
        super().__init__(part, "user")
        self._needs_fields = part.meta["user_fields"]
        self._unknown_city = self.vocabulary.table.rows(np.array([_CITY]))[0]

    def of(self, cities: np.ndarray, fields: Callable[[int], Fields]) -> np.ndarray:
        """Users' pooled features. Their live city, a `feature_key` or 0, replaces the one in their fields."""
        rows = self.vocabulary.table.rows(cities)
        if self._unknown_city >= 0:
            rows[(rows < 0) & (cities != 0)] = self._unknown_city
        pooled = self.table.take(rows, axis=0)
        if self._needs_fields:
            holders = [fields(user) for user in range(len(cities))]
            pooled += self.pooled([{name: held[name] for name in held if name != "city"} for held in holders])
        return pooled


class UserIds:
    """The ID embeddings that training learned. Online learning adds to them."""

    def __init__(self, part: Part) -> None:
        self._rows, self._table = KeyTable(part.array("user_keys")), read_table(part, "user_ids")

    def of(self, user_keys: np.ndarray) -> np.ndarray:
        return self._table.take(self._rows.rows(user_keys), axis=0)
