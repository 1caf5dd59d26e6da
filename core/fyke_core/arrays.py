"""What NumPy lacks."""

import numpy as np


def grown(array: np.ndarray, size: int, fill: float = 0) -> np.ndarray:
    """The array if it has room for `size` rows, or else a longer copy."""
    if size <= len(array):
        return array
    longer = np.zeros((size + size // 2, *array.shape[1:]), array.dtype)  # its pages cost nothing until they are used
    longer[: len(array)] = array
    if fill:
        longer[len(array) :] = fill
    return longer


def ranges(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """The numbers of several ranges, end to end."""
    return np.repeat(starts - (lengths.cumsum() - lengths), lengths) + np.arange(lengths.sum())
