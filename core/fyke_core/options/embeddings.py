"""Settings of the sequence and graph embedding channels."""

from typing import Annotated

import msgspec

from fyke_core.options.base import Count, NonNegative, Options, Positive, Power
from fyke_core.options.index import IndexOptions

Window = Annotated[int, msgspec.Meta(ge=0)]
Bias = Annotated[float, msgspec.Meta(ge=0.01, le=100)]  # a step takes about as many draws as p or q is extreme


class SkipGramOptions(Options, frozen=True):
    dimensions: Count = 64
    window: Window = 5  # places on each side; 0 pairs any two items of a sequence
    cbow: bool = False  # predict an item from the mean of its window, not the window from the item
    negatives: Positive = 5  # for each positive pair
    negative_power: Power = 0.75  # negatives are drawn in proportion to frequency to this power
    epochs: Count = 10  # for a graph, each is one fresh walk from every item
    learning_rate: Positive = 0.5  # of Adagrad
    weight_decay: NonNegative = 0.1
    whiten: bool = True  # centre the vectors, and shrink the directions in which they vary most
    popularity: Annotated[float, msgspec.Meta(ge=0, le=2)] = (
        0.12  # a score is the cosine times (1 + the item's users) to this power
    )
    recency: NonNegative = 0.8  # serving: the nth newest seed weighs n to minus this power
    interests: Count = 1  # serving: clusters of the last-n, each searched with its own vector
    index: IndexOptions = IndexOptions()


class Item2VecOptions(SkipGramOptions, frozen=True):
    dimensions: Count = 96
    window: Window = 0
    epochs: Count = 20


class DeepWalkOptions(SkipGramOptions, frozen=True):
    walk_length: Annotated[int, msgspec.Meta(ge=2)] = 20
    directed: bool = True
    weighted: bool = True  # whether a repeated transition is likelier to be walked


class Node2VecOptions(DeepWalkOptions, frozen=True):
    p: Bias = 0.5  # a step back weighs 1/p
    q: Bias = 2  # a step to an item that the previous one doesn't link to weighs 1/q


class EgesOptions(DeepWalkOptions, frozen=True):
    attribute_edges: bool = False  # also link items that share a feature's value
