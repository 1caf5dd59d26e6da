"""Settings of the neighbour channels. Below, n(i) is the number of users who liked item i."""

from typing import Annotated

import msgspec

from fyke_core.options.base import Count, NonNegative, Options, Positive, Share

Exponent = Annotated[float, msgspec.Meta(ge=0, le=2)]


class ItemTableOptions(Options, frozen=True):
    neighbours: Count = 200  # kept for each item
    max_entries: Count = 64_000_000  # in the table, at 8 bytes each; a large catalogue keeps fewer for each item
    user_damping: Exponent = 0.1  # a user counts as their number of items to minus this power
    target_damping: Exponent = 0.38  # sim(i, j) is divided by (n(j) + shrinkage) to this power
    shrinkage: NonNegative = 20
    normalise: bool = True  # make item i's similarities sum to n(i) / (n(i) + prior)
    prior: NonNegative = 7
    recency: Exponent = 0.75  # serving: the nth newest seed weighs n to minus this power
    reads: Annotated[int, msgspec.Meta(ge=0)] = 4000  # serving: entries that the seeds share; 0 reads them all


class ItemCfOptions(ItemTableOptions, frozen=True):
    distance_damping: Exponent = 0.5  # two items d places apart in a history count d to minus this power
    backward: Share = 0.4  # what a pair counts towards sim(i, j) when j came first
    activity: Exponent = 0.3  # in n(i), a user counts in proportion to their number of items to this power
    power: Annotated[float, msgspec.Meta(gt=0, le=2)] = 1.6  # to which similarities are raised


class SwingOptions(ItemTableOptions, frozen=True):
    alpha: Positive = 1
    user_damping: Exponent = 0.25
    target_damping: Exponent = 0.6
    self_pairs: bool = True  # whether a user paired with themself counts, so that one shared user is enough
    max_users: Count = 1000  # sampled for each item


class UserCfOptions(Options, frozen=True):
    neighbours: Count = 50  # kept for each user; a request reads all their histories
    damp_popular: bool = True  # a shared item counts 1 / log(1 + n(i))
    max_users: Count = 1000  # sampled for each item
