"""Skip-gram and CBOW with negative sampling (Mikolov et al., arXiv 1310.4546).

A block of neighbouring items shares its negatives, which turns thousands of dot products into three small matrix
products (as in Ji et al., arXiv 1604.04661). Threads update the tables without locks.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from fyke_core.kernels import fast_kernel
from fyke_core.options.embeddings import SkipGramOptions
from fyke_offline.embeddings.corpus import Corpus
from fyke_offline.embeddings.inputs import NO_SIDES, Sides, Table, descend, read_inputs, read_rows, update_inputs
from fyke_offline.parallel import Progress, over_spans, stage

BLOCK = 16  # items, and also the negatives that they share
SHUFFLED_WINDOW = 8  # with no window, each epoch pairs an item with this many on each side in a new shuffle


class Model(NamedTuple):
    inputs: Table
    outputs: Table
    sides: Sides
    window: int
    negatives: np.float32
    cbow: bool


def new_model(items: int, options: SkipGramOptions, random: np.random.Generator, sides: Sides = NO_SIDES) -> Model:
    def table(vectors: np.ndarray) -> Table:
        squares = np.full(len(vectors), 0.01, np.float32)
        return Table(vectors, squares, np.float32(options.learning_rate), np.float32(options.weight_decay))

    shape = (max(items, sides.rows.max(initial=0) + 1), options.dimensions)
    inputs = (random.random(shape, np.float32) - 0.5) / options.dimensions**0.5
    outputs = np.zeros((items, options.dimensions), np.float32)
    window = options.window or SHUFFLED_WINDOW
    return Model(table(inputs), table(outputs), sides, window, np.float32(options.negatives), options.cbow)


def train(
    model: Model,
    next_corpus: Callable[[], Corpus],
    options: SkipGramOptions,
    random: np.random.Generator,
    progress: Progress,
) -> None:
    """Each epoch reads a corpus of its own."""
    for epoch in range(options.epochs):
        indptr, items = next_corpus()
        sequences = np.repeat(np.arange(len(indptr) - 1, dtype=np.int32), np.diff(indptr))
        blocks = -(-len(items) // BLOCK)
        counts = np.bincount(items)
        shares = np.where(counts > 0, counts**options.negative_power, 0)
        draws = random.multinomial(blocks * BLOCK, shares / shares.sum())
        noise = random.permutation(np.repeat(np.arange(len(counts)), draws)).astype(np.int32)
        report = stage(progress, epoch / options.epochs, (epoch + 1) / options.epochs)
        over_spans(partial(learn_blocks, model, items, sequences, noise), blocks, report)


def item_vectors(model: Model) -> np.ndarray:
    """Every item's input vector."""
    vectors = np.empty_like(model.outputs.vectors)
    read_inputs(model.inputs.vectors, model.sides, np.arange(len(vectors), dtype=np.int32), vectors)
    return vectors


@fast_kernel
def learn_blocks(
    model: Model, items: np.ndarray, sequences: np.ndarray, noise: np.ndarray, begin: int, end: int
) -> None:
    """One step for each block. `sequences` numbers each item's sequence; `noise` holds the blocks' negatives."""
    dimensions, room = model.outputs.vectors.shape[1], 2 * BLOCK + min(2 * model.window, len(items))
    buffers = np.empty((5, room, dimensions), np.float32)
    flat, target_rows = np.empty((3, BLOCK * room), np.float32), np.empty(room, np.int32)
    for block in range(begin, end):
        first, beyond = block * BLOCK, min((block + 1) * BLOCK, len(items))
        low, high = first, beyond  # of the items within the block's windows
        while low > max(first - model.window, 0) and sequences[low - 1] == sequences[first]:
            low -= 1
        while high < min(beyond + model.window, len(items)) and sequences[high] == sequences[beyond - 1]:
            high += 1
        size = beyond - first
        pairs = flat[0, : size * (high - low)].reshape(size, high - low)
        _mark_pairs(pairs, sequences[low:high], first - low, model.window)
        sources = items[low:high] if model.cbow else items[first:beyond]
        predicted = items[first:beyond] if model.cbow else items[low:high]
        targets = target_rows[: len(predicted) + BLOCK]
        for i in range(len(targets)):
            targets[i] = predicted[i] if i < len(predicted) else noise[first + i - len(predicted)]

        inputs, outputs = buffers[0, : len(sources)], buffers[1, : len(targets)]
        read_inputs(model.inputs.vectors, model.sides, sources, inputs)
        read_rows(model.outputs.vectors, targets, outputs)
        hidden, positives = inputs, pairs
        if model.cbow:
            positives = flat[1, : size * size].reshape(size, size)
            _average_windows(pairs, positives)
            hidden = np.dot(pairs, inputs, buffers[2, :size])
        errors = np.dot(hidden, outputs.T, flat[2, : size * len(targets)].reshape(size, len(targets)))
        _logits_to_errors(errors, positives, model.negatives)
        gradients = np.dot(errors, outputs, buffers[3, :size])
        descend(model.outputs, targets, np.dot(errors.T, hidden, buffers[4, : len(targets)]))
        if model.cbow:
            gradients = np.dot(pairs.T, gradients, buffers[4, : len(sources)])
        update_inputs(model.inputs, model.sides, sources, inputs, gradients)


@fast_kernel
def _mark_pairs(pairs: np.ndarray, sequences: np.ndarray, offset: int, window: int) -> None:
    """One where a column's item is in the window of a row's, which is in column `offset + row`."""
    for row in range(len(pairs)):
        own, sequence = offset + row, sequences[offset + row]
        for column in range(len(sequences)):
            pairs[row, column] = (sequences[column] == sequence) & (abs(column - own) <= window) & (column != own)


@fast_kernel
def _average_windows(pairs: np.ndarray, positives: np.ndarray) -> None:
    """Make each row of `pairs` a mean over its window, whose only positive is the row's own item."""
    positives[:] = 0
    for row in range(len(pairs)):
        total = np.float32(0)
        for column in range(pairs.shape[1]):
            total += pairs[row, column]
        positives[row, row] = total > 0
        for column in range(pairs.shape[1]):
            pairs[row, column] /= max(total, np.float32(1))


@fast_kernel
def _logits_to_errors(logits: np.ndarray, positives: np.ndarray, negatives: np.float32) -> None:
    """Replace each logit by the log-likelihood's slope in it. The last BLOCK columns are the negatives."""
    flat = logits.reshape(-1)
    for i in range(len(flat)):
        # exp(-x) as exp(-x / 64) squared six times: within 1% where it matters and, unlike `exp`, vectorised.
        small = max(min(flat[i], np.float32(16)), np.float32(-16)) * np.float32(-1 / 64)
        power = np.float32(1) + small + np.float32(0.5) * small * small
        for _ in range(6):
            power *= power
        flat[i] = np.float32(1) / (np.float32(1) + power)
    width = positives.shape[1]
    for row in range(len(logits)):
        count = np.float32(0)
        for column in range(width):
            count += positives[row, column]
            logits[row, column] = positives[row, column] * (np.float32(1) - logits[row, column])
        weight = -count * negatives / np.float32(BLOCK)
        for column in range(BLOCK):
            logits[row, np.uint64(width + column)] *= weight
