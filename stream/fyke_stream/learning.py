"""The contract between event application and online learning."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from fyke_core.features import Fields


class Clicks(NamedTuple):
    """The users of a batch who did something new. User u's seeds are `indptr[u]:indptr[u + 1]`, oldest first."""

    user_keys: np.ndarray  # int64, as in `Dataset.user_keys`
    cities: np.ndarray  # int64 `feature_key` of each user's city, or 0
    embeddings: np.ndarray  # float32 [users, dimensions], as last stored under this part; zeros at first
    indptr: np.ndarray  # int64
    keys: np.ndarray  # int64 item keys, the new ones included
    likes: np.ndarray  # float32
    times: np.ndarray  # int64 nanoseconds
    new: np.ndarray  # bool: the seeds to learn from
    fields: Callable[[int], Fields]  # a user's fields; decodes on each call


class Learned(NamedTuple):
    embeddings: np.ndarray  # float32 [users, dimensions], to store
    item_keys: np.ndarray  # int64: clicked items that the part lacks, once per click
    item_pulls: np.ndarray  # float32 [len(item_keys), dimensions]: summed per item in `Live.pulls`


class Learner(Protocol):
    stamp: int  # of the part that it learns under
    dimensions: int

    def step(self, clicks: Clicks) -> Learned:
        """Must not change the learner: it is called again if the write loses a race."""
