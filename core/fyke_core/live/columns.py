"""Growable arrays, and saving objects that are made of them."""

from typing import Any

import numpy as np


def grown(array: np.ndarray, size: int, fill: float = 0) -> np.ndarray:
    """The array if it has room for `size` rows, or else a longer copy."""
    if size <= len(array):
        return array
    longer = np.full((size + size // 2, *array.shape[1:]), fill, array.dtype)
    longer[: len(array)] = array
    return longer


def dump(holder: Any) -> dict[str, Any]:
    """An object's public attributes as plain data. Their names are part of the snapshot format."""
    return {name: _dumped(value) for name, value in vars(holder).items() if not name.startswith("_")}


def _dumped(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return [value.shape, value.reshape(-1).view(np.uint8).data]
    return dump(value) if hasattr(value, "__dict__") else value


def restore(holder: Any, saved: dict[str, Any]) -> None:
    """Fill a new object from its `dump`."""
    for name, value in saved.items():
        blank = getattr(holder, name)
        if isinstance(blank, np.ndarray):
            setattr(holder, name, np.frombuffer(bytearray(value[1]), blank.dtype).reshape(value[0]))
        elif hasattr(blank, "__dict__"):
            restore(blank, value)
        else:
            setattr(holder, name, value)
