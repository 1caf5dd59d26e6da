"""Sequences of items to learn from."""

from typing import NamedTuple

import numpy as np

from fyke_core.kernels import kernel, mix


class Corpus(NamedTuple):
    """Sequence s is `items[indptr[s]:indptr[s + 1]]`."""

    indptr: np.ndarray  # int64
    items: np.ndarray  # int32 item rows


@kernel
def draw(counter: int, below: int) -> int:
    """A number under `below` that looks random, and differs for each counter."""
    return np.int64(((mix(counter) >> np.uint64(32)) * np.uint64(below)) >> np.uint64(32))  # type: ignore[return-value]


@kernel
def shuffled(corpus: Corpus, times: np.ndarray, order: np.ndarray, seed: int) -> Corpus:
    """The sequences in this `order`, each with its runs of equal times shuffled."""
    indptr, items = np.zeros(len(order) + 1, np.int64), np.empty(len(corpus.items), np.int32)
    size = 0
    for i, sequence in enumerate(order):
        run = size
        for position in range(corpus.indptr[sequence], corpus.indptr[sequence + 1]):
            if size > run and times[position] != times[position - 1]:
                run = size
            place = run + draw(seed + size, size - run + 1)
            items[size] = items[place]
            items[place] = corpus.items[position]
            size += 1
        indptr[i + 1] = size
    return Corpus(indptr, items[:size])
