"""An item's input vector: its ID embedding or, for EGES, a learned mix of that and its features' embeddings."""

from typing import NamedTuple

import numpy as np

from fyke_core.kernels import fast_kernel

_MIX_RATE = 0.2  # the mixing weights' learning rate


class Sides(NamedTuple):
    """Item i has the features `features[i]:features[i + 1]`; feature f is the mean of the embeddings
    `rows[values[f]:values[f + 1]]`. With no features at all, an item's input is its own row of the table.
    """

    features: np.ndarray  # int64
    values: np.ndarray  # int64
    rows: np.ndarray  # int32
    logits: np.ndarray  # float32, by feature; an item weighs its features by their softmax


NO_SIDES = Sides(np.zeros(1, np.int64), np.zeros(1, np.int64), np.zeros(0, np.int32), np.zeros(0, np.float32))


class Table(NamedTuple):
    """Embeddings under Adagrad, with one running sum for each row."""

    vectors: np.ndarray  # float32
    squares: np.ndarray  # float32: each row's summed mean squared gradients
    rate: np.float32
    decay: np.float32


@fast_kernel
def descend(table: Table, rows: np.ndarray, gradients: np.ndarray) -> None:
    """One step for each of these rows. The gradients are of the log-likelihood, so they are added."""
    vectors, squares, rate, decay = table
    dimensions = vectors.shape[1]
    for i in range(len(rows)):
        row, square = np.uint32(rows[i]), np.float32(0)
        for column in range(dimensions):
            square += gradients[i, column] * gradients[i, column]
        squares[row] += square / np.float32(dimensions)
        step = rate / np.sqrt(squares[row])
        kept = np.float32(1) / (np.float32(1) + step * decay)
        for column in range(dimensions):
            vectors[row, column] = kept * (vectors[row, column] + step * gradients[i, column])


@fast_kernel
def read_rows(vectors: np.ndarray, rows: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(rows)):
        row = np.uint32(rows[i])
        for column in range(vectors.shape[1]):
            out[i, column] = vectors[row, column]


@fast_kernel
def read_inputs(vectors: np.ndarray, sides: Sides, items: np.ndarray, out: np.ndarray) -> None:
    features, values, rows, logits = sides
    if len(rows) == 0:
        read_rows(vectors, items, out)
        return
    for i, item in enumerate(items):
        out[i] = 0
        total = _softmax_total(logits, features[item], features[item + 1])
        for feature in range(features[item], features[item + 1]):
            share = np.exp(logits[feature]) / total / np.float32(values[feature + 1] - values[feature])
            for value in range(values[feature], values[feature + 1]):
                row = np.uint32(rows[value])
                for column in range(vectors.shape[1]):
                    out[i, column] += share * vectors[row, column]


@fast_kernel
def update_inputs(table: Table, sides: Sides, items: np.ndarray, inputs: np.ndarray, gradients: np.ndarray) -> None:
    """Pass the gradients of what `read_inputs` gave on to the embeddings and the mixing weights."""
    features, values, rows, logits = sides
    if len(rows) == 0:
        descend(table, items, gradients)
        return
    vectors = table.vectors
    most = 0
    for item in items:
        most += values[features[item + 1]] - values[features[item]]
    touched, shared, size = np.empty(most, np.int32), np.empty((most, vectors.shape[1]), np.float32), 0
    for i, item in enumerate(items):
        total = _softmax_total(logits, features[item], features[item + 1])
        for feature in range(features[item], features[item + 1]):
            share = np.exp(logits[feature]) / total / np.float32(values[feature + 1] - values[feature])
            slope = np.float32(0)
            for value in range(values[feature], values[feature + 1]):
                row = touched[size] = np.uint32(rows[value])
                for column in range(vectors.shape[1]):
                    shared[size, column] = share * gradients[i, column]
                    slope += shared[size, column] * (vectors[row, column] - inputs[i, column])
                size += 1
            step = _MIX_RATE * table.rate * max(min(float(slope), 1.0), -1.0)
            logits[feature] = max(min(logits[feature] + step, 10.0), -10.0)
    descend(table, touched, shared)


@fast_kernel
def _softmax_total(logits: np.ndarray, begin: int, end: int) -> np.float32:
    total = np.float32(0)
    for feature in range(begin, end):
        total += np.exp(logits[feature])
    return total
