"""The two towers. They take embeddings that were already looked up, so tables stay out of the exported graphs."""

import torch
from torch import Tensor, nn

HEAD_DECAYS = (0.0, 0.25, 2.0)  # at the start: the whole history, the last few items, the last one


def unit(vectors: Tensor) -> Tensor:
    return vectors / (torch.linalg.vector_norm(vectors, dim=-1, keepdim=True) + 1e-6)


class ItemTower(nn.Module):
    def __init__(self, dimensions: int) -> None:
        super().__init__()
        self.bias = nn.Parameter(torch.zeros(dimensions))

    def forward(self, ids: Tensor, features: Tensor) -> Tensor:
        """Unit vectors from ID embeddings and pooled feature embeddings, all [items, dimensions]."""
        return unit(ids + features + self.bias)


class UserTower(nn.Module):
    """Pools the history under a few learned recency curves, and mixes the pools by a gate and a residual layer."""

    def __init__(self, dimensions: int, history: int, hidden: int, dropout: float) -> None:
        super().__init__()
        heads = len(HEAD_DECAYS)
        self.recency = nn.Parameter(-torch.tensor(HEAD_DECAYS)[:, None] * torch.arange(history).clamp(max=12))
        self.dropout = nn.Dropout(dropout)
        self.expand = nn.Linear((heads + 1) * dimensions, hidden)
        self.gates = nn.Linear(hidden, heads)
        self.residual = nn.Linear(hidden, dimensions)
        self.scale = dimensions**0.5

    def forward(self, history: Tensor, likes: Tensor, distances: Tensor, profiles: Tensor, ids: Tensor) -> Tensor:
        return self.with_id(self.encode(history, likes, distances, profiles), ids)

    def encode(self, history: Tensor, likes: Tensor, distances: Tensor, profiles: Tensor) -> Tensor:
        """Unit vectors [rows, queries, dimensions]: each query reads its row of item vectors [rows, items, dimensions].

        `likes` [rows, queries, items] is zero for an item that the query must not see, `distances` [queries, items]
        counts the items that came after it, and `profiles` [rows, queries, dimensions] holds pooled user features.
        """
        queries, size, heads = (
            int(likes.shape[1]),
            self.residual.out_features,
            len(HEAD_DECAYS),
        )  # exported as constants
        weights = likes[:, :, None] * self.recency.exp().T[distances].transpose(1, 2)
        pools = unit(weights.flatten(1, 2) @ self.dropout(history))
        inputs = torch.cat((pools.reshape(-1, heads * size) * self.scale, profiles.reshape(-1, size)), dim=1)
        hidden = self.dropout(self.expand(inputs).relu())
        mixed = (self.gates(hidden).sigmoid()[:, :, None] * pools.reshape(-1, heads, size)).sum(dim=1)
        return unit(mixed + self.residual(hidden) / self.scale).reshape(-1, queries, size)

    @staticmethod
    def with_id(encoded: Tensor, ids: Tensor) -> Tensor:
        """The ID embedding comes last, so that its gradient doesn't pass through the encoder."""
        return unit(encoded + ids)
