"""Embedding tables whose training step costs as much as the rows it touched, whatever their size."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from fyke_core.towers.vocabulary import Vocabulary
from fyke_offline.fields import Holders, in_pieces

Gradients = list[tuple[Tensor, Tensor]]
"""For each look-up in a table: its rows, and their gradients."""


def ranges(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """The ranges `start:start + length`, end to end."""
    return np.repeat(starts - np.cumsum(lengths) + lengths, lengths) + np.arange(lengths.sum())


class Bags(NamedTuple):
    """Weighted tokens for each holder, as a range of entries. Holders may share entries."""

    starts: np.ndarray
    lengths: np.ndarray
    tokens: np.ndarray  # by entry
    weights: np.ndarray  # by entry, float32
    features: np.ndarray  # by entry: which feature it is a value of, counted from 0

    @classmethod
    def of(cls, holders: Holders, vocabulary: Vocabulary) -> Bags:
        pieces = []
        for piece in in_pieces(holders.distinct()):
            owners, *entries = vocabulary.encode(piece)
            pieces.append((np.bincount(owners, minlength=len(piece)), *entries))
        lengths, tokens, weights, names = map(np.concatenate, zip(*pieces, strict=True))
        starts, features = np.cumsum(lengths) - lengths, np.unique(names).searchsorted(names).astype(np.int32)
        return cls(starts[holders.copies], lengths[holders.copies], tokens, weights, features)

    def take(self, holders: np.ndarray) -> Bags:
        """These holders' bags, end to end."""
        lengths = self.lengths[holders]
        entries = ranges(self.starts[holders], lengths)
        return Bags(np.cumsum(lengths) - lengths, lengths, *(column[entries] for column in self[2:]))


class Table(nn.Module):
    """Trained by row-wise Adagrad through `step`, outside any torch optimiser."""

    weight: Tensor
    squares: Tensor

    def __init__(self, size: int, dimensions: int, spread: float = 0.05, pace: float = 1) -> None:
        super().__init__()
        self.pace = pace  # multiplies the learning rate
        self.register_buffer("weight", torch.randn(size, dimensions) * spread)
        self.register_buffer("squares", torch.full((size,), 0.1))  # summed squared gradients; infinite when frozen
        self._lent: list[tuple[Tensor, Tensor]] = []

    def tensor(self, array: np.ndarray) -> Tensor:
        return torch.as_tensor(array, device=self.weight.device)

    def distinct(self, rows: np.ndarray) -> Tensor:
        """The embeddings of rows that don't repeat."""
        index = self.tensor(rows).long()
        embeddings = self.weight.index_select(0, index)
        if torch.is_grad_enabled():
            self._lent.append((index, embeddings.requires_grad_()))
        return embeddings

    def forward(self, rows: np.ndarray) -> Tensor:
        """The embeddings of an array of rows, with zeros for -1."""
        distinct, copies = np.unique(rows, return_inverse=True)
        absent = int(distinct[0] < 0)
        return gather(functional.pad(self.distinct(distinct[absent:]), (0, 0, absent, 0)), copies)

    def pooled(self, bags: Bags) -> Tensor:
        """The weighted sum of each bag. They must lie end to end."""
        if not len(bags.tokens):
            return self.weight.new_zeros(len(bags.starts), self.weight.shape[1])
        distinct, copies = np.unique(bags.tokens, return_inverse=True)
        tokens, starts, weights = map(self.tensor, (copies, bags.starts, bags.weights))
        return functional.embedding_bag(tokens, self.distinct(distinct), starts, mode="sum", per_sample_weights=weights)

    def take_gradients(self) -> Gradients:
        """Of the rows that were looked up since the last call."""
        lent, self._lent = self._lent, []
        return [(index, embeddings.grad) for index, embeddings in lent if embeddings.grad is not None]

    def step(self, gradients: Gradients, learning_rate: float) -> None:
        for index, gradient in gradients:
            self.squares.index_add_(0, index, gradient.square().mean(dim=1))
            steps = gradient.mul_(self.squares[index, None].rsqrt() * (-learning_rate * self.pace))
            self.weight.index_add_(0, index, steps)


def gather(vectors: Tensor, rows: np.ndarray) -> Tensor:
    """`vectors[rows]`, with a backward pass that is several times quicker."""
    index = torch.as_tensor(rows, device=vectors.device).reshape(-1).long()
    return vectors.index_select(0, index).reshape(*rows.shape, vectors.shape[1])
