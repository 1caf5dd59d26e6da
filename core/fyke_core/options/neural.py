"""Settings of the channels trained in torch."""

from typing import Annotated, Literal

import msgspec

from fyke_core.options.base import Count, NonNegative, Options, Positive, Power, Share
from fyke_core.options.index import IndexOptions

Dimensions = Annotated[int, msgspec.Meta(ge=2, le=1024)]
Dropout = Annotated[float, msgspec.Meta(ge=0, lt=1)]
View = Literal["mask", "dropout", "complementary", "correlated"]


class LoopOptions(Options, frozen=True):
    dimensions: Dimensions = 128
    history: Annotated[int, msgspec.Meta(ge=1, le=512)] = 64  # newest items of a user that the model reads
    batch: Count = 1024  # examples
    learning_rate: Positive = 0.003  # of dense layers (Adam)
    table_learning_rate: Positive = 0.1  # of embedding tables (row-wise Adagrad)
    epochs: Count = 30  # at most; training stops once validation stalls
    max_examples: Count = 10_000_000  # bounds the epochs on a large log, down to one
    negative_power: Power = 0.75  # catalogue negatives are drawn in proportion to clicks to this power


class SoftmaxOptions(LoopOptions, frozen=True):
    hidden: Count = 128
    dropout: Dropout = 0
    negatives: Literal["mixed", "catalogue", "in_batch"] = "mixed"
    catalogue_negatives: Count = 1024  # drawn for each batch, and shared by its examples
    log_p: bool = True  # correct listwise logits for how often an item is among the negatives


class TowerOptions(SoftmaxOptions, frozen=True):
    loss: Literal["listwise", "pointwise", "hinge", "logistic"] = "listwise"
    temperature: Positive = 0.085  # divides cosines in every loss but the hinge
    margin: Positive = 0.3  # of the hinge
    negatives_per_positive: Count = 3  # for the pointwise and pairwise losses, and for hard negatives
    hard_share: Share = 0.5  # of the negatives of a user who has hard ones
    positive_power: Annotated[float, msgspec.Meta(ge=-1, le=1)] = 0  # a click is used in proportion to clicks^-this
    id_dropout: Dropout = 0.1  # how often an item is seen by its features alone, as a new one will be
    user_id_items: Count = 64  # a user with this many items gets a trained ID embedding; others start from zero
    self_supervision: NonNegative = 0  # weight of the contrastive loss
    views: Annotated[tuple[View, ...], msgspec.Meta(min_length=1)] = ("mask", "dropout", "complementary", "correlated")
    pretrained: str | None = None  # a channel's name, or a Parquet file with the columns `item` and `vector`
    freeze_pretrained: bool = False


class TwoTowerOptions(TowerOptions, frozen=True):
    warm_start: bool = True
    online_learning_rate: NonNegative = 0.02
    online_decay: Share = 0.1  # of a user's online embedding, at each click
    new_items: Count = 4096  # the newest items that the bundle lacks, searched beside its index
    index: IndexOptions = IndexOptions()


class MfOptions(LoopOptions, frozen=True):
    dimensions: Dimensions = 64
    zeros_per_positive: Count = 8
    regularisation: Positive = 0.02
    index: IndexOptions = IndexOptions()


class YoutubeDnnOptions(SoftmaxOptions, frozen=True):
    dimensions: Dimensions = 64
    dropout: Dropout = 0.3
    index: IndexOptions = IndexOptions()


class DeepRetrievalOptions(TowerOptions, frozen=True):
    nodes: Annotated[int, msgspec.Meta(ge=2, le=1024)] | None = None  # K, a layer; by default set by size
    depth: Annotated[int, msgspec.Meta(ge=1, le=6)] = 3  # D
    paths: Count = 3  # J, an item
    penalty: NonNegative = 3e-6  # on the fourth power of a path's size
    alternations: Count = 3  # of the network step and the path step
    beam: Count = 256
    scored_share: Share = 0.09  # of the catalogue, that a request reranks
    max_scored: Count = 4096
