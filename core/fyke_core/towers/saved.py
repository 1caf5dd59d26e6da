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
_ROWS_AT_ONCE = 1024  # safetensors holds the GIL while it copies, and requests would wait
_CITY = key_of("city")


def read_weights(part: Part, prefix: str) -> dict[str, np.ndarray]:
    """The arrays whose names start with `prefix`, by the rest of their names."""
    with safe_open(part.folder / WEIGHTS, framework="numpy") as file:
        names = [name for name in file.keys() if name.startswith(prefix)]  # noqa: SIM118
        return {name.removeprefix(prefix): file.get_tensor(name) for name in names}


def read_table(part: Part, name: str) -> np.ndarray:
    """An embedding table, with a row of zeros at the end for row -1 to find."""
    with safe_open(part.folder / WEIGHTS, framework="numpy") as file:
        saved = file.get_slice(f"{name}.weight")
        rows, dimensions = saved.get_shape()
        table = np.zeros((rows + 1, dimensions), np.float32)
        for start in range(0, rows, _ROWS_AT_ONCE):
            end = min(start + _ROWS_AT_ONCE, rows)
            table[start:end] = saved[start:end]
    return table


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
