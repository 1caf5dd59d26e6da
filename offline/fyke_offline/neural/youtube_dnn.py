"""Builds `youtube_dnn` (Covington et al., "Deep Neural Networks for YouTube Recommendations")."""

from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl
import torch
from torch import Tensor, nn

from fyke_core.features import words
from fyke_core.ids import keys_of
from fyke_core.indexes import build_index
from fyke_core.options.neural import YoutubeDnnOptions
from fyke_core.state.profile import MAX_QUERY_WORDS, MAX_SEARCHES
from fyke_offline.dataset import Dataset, rows_of
from fyke_offline.fields import in_pieces
from fyke_offline.job import Job
from fyke_offline.neural import losses, samplers
from fyke_offline.neural.batches import Batch
from fyke_offline.neural.export import export_graph, save_weights
from fyke_offline.neural.features import FeatureTable
from fyke_offline.neural.loop import Model, Trainer
from fyke_offline.neural.tables import Bags, Table

_OUTPUT_PACE = 0.3  # user vectors are long, so a small step moves a logit far


class Network(nn.Module):
    def __init__(self, options: YoutubeDnnOptions) -> None:
        super().__init__()
        size = options.dimensions
        self.norm, self.dropout = nn.LayerNorm(size), nn.Dropout(options.dropout)
        self.layers = nn.Sequential()
        for inputs, outputs in pairwise((3 * size + 1, 2 * options.hidden, options.hidden, size)):
            self.layers.extend((nn.Linear(inputs, outputs), nn.LayerNorm(outputs), nn.ReLU()))  # else units die

    def forward(self, history: Tensor, likes: Tensor, searches: Tensor, profiles: Tensor, ages: Tensor) -> Tensor:
        """Shapes are as in `UserTower.encode`; `searches` is like `profiles`, and `ages` is [rows, queries, 1]."""
        watched = likes @ history / likes.sum(dim=2, keepdim=True).clamp(min=1e-6)
        watched, searches = self.norm(watched), self.norm(searches)  # a mean of many embeddings is faint
        return self.layers(torch.cat((self.dropout(watched), searches, profiles, ages), dim=2))


class Dnn(Model):
    def __init__(self, job: Job, options: YoutubeDnnOptions) -> None:
        super().__init__(job, options)
        data, size = job.data, options.dimensions
        self.word_keys, self._searches = recent_searches(data)
        self.watched, self.outputs = Table(data.item_count, size), Table(data.item_count, size, 0.01, _OUTPUT_PACE)
        for table in (self.watched, self.outputs):
            table.weight[torch.as_tensor(data.popularity == 0)] = 0  # never trained, so only noise
        self.words, self.user_features = Table(len(self.word_keys), size), FeatureTable(data, "user", size)
        self.network = Network(options)
        # A rank rather than a time, so that one event with a wrong date doesn't squeeze all the others together.
        later = len(data.times) - np.searchsorted(np.sort(data.times), data.times, side="right")
        self._ages = (later / len(later)).astype(np.float32)
        self._negatives = samplers.Negatives(data, self.rates, options, self.random)

    def user_vectors(self, batch: Batch) -> Tensor:
        positions, shape = batch.examples(batch.positions), (*batch.likes.shape[:2], -1)
        bags = self._searches.take(positions)
        searches = self.words.pooled(bags) / self.tensor(bags.lengths.clip(1))[:, None]
        ages = self.tensor(self._ages[positions] * self.training)  # zero when serving
        context = (inputs.reshape(shape) for inputs in (searches, self.user_features.of(batch.users), ages))
        return self.network(self.watched(batch.items[:, :-1]), self.tensor(batch.likes), *context).flatten(0, 1)

    def item_vectors(self, items: np.ndarray) -> Tensor:
        return self.outputs.distinct(items)

    def loss(self, batch: Batch) -> Tensor:
        shared = self._negatives.shared(batch)
        vectors = self.outputs(np.concatenate((batch.examples(batch.items), shared.items)))
        positives, negatives = vectors.split([len(batch.users), len(shared.items)])
        return losses.sampled_softmax(self.user_vectors(batch), positives, negatives, shared) @ self.tensor(
            batch.weights
        )


def recent_searches(data: Dataset) -> tuple[np.ndarray, Bags]:
    """The keys of all search words, and for each interaction the words of its user's last searches before it."""
    query = pl.col("rest").str.json_path_match("$.query")
    searches = data.log.filter(type="search").select(rows_of(data.user_ids, "user"), "ts", query=query)
    frame = searches.filter(pl.col("user") >= 0).sort("user", "ts").collect()
    word_keys, lengths = [], [np.zeros(1, np.int64)]
    for queries in in_pieces(words(text)[:MAX_QUERY_WORDS] for text in frame["query"]):
        word_keys.append(keys_of(word for query in queries for word in query))
        lengths.append(np.fromiter(map(len, queries), np.int64))
    keys, tokens = np.unique(np.concatenate(word_keys), return_inverse=True)
    bounds = np.concatenate(lengths).cumsum()
    interactions = pl.DataFrame({"user": data.users, "ts": data.times})
    latest = interactions.join_asof(frame.with_row_index(), on="ts", by="user", check_sortedness=False)["index"]
    ends = latest.cast(pl.Int64).fill_null(-1).to_numpy() + 1
    starts = np.maximum(ends - MAX_SEARCHES, np.searchsorted(frame["user"].to_numpy(), data.users)).clip(max=ends)
    ones = np.ones(len(tokens), np.float32)
    return keys, Bags(bounds[starts], bounds[ends] - bounds[starts], tokens, ones, np.zeros_like(tokens))


def build(job: Job) -> dict[str, Any]:
    options = job.settings.channels.youtube_dnn
    model, size = Dnn(job, options), options.dimensions
    epochs = Trainer(model, job.pool).fit(job.progress)
    build_index(model.all_item_vectors(), "inner_product", options.index, job.out.folder)
    job.out.save(word_keys=model.word_keys, watched=model.watched.weight.cpu().numpy())
    del model.watched, model.outputs  # both are saved as arrays, which workers share
    save_weights(model, job.out)
    inputs = {
        "history": (torch.zeros(1, 2, size), [1]),
        "likes": (torch.ones(1, 1, 2), [2]),
        "searches": (torch.zeros(1, 1, size), []),
        "profiles": (torch.zeros(1, 1, size), []),
        "ages": (torch.zeros(1, 1, 1), []),
    }
    export_graph(model.network, job.out, "user", inputs)
    return {"epochs": epochs, "dimensions": size, "history": options.history} | model.user_features.save(job.out)
