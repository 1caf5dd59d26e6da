"""Joins event application to online learning."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from fyke_core import stamped
from fyke_core.bundle import Bundle
from fyke_core.features import Fields
from fyke_core.kernels import kernel
from fyke_core.live.change import Pulls
from fyke_core.scratch import slot_of, table_of
from fyke_core.settings import Settings
from fyke_core.state import history, layout
from fyke_core.state.layout import copy_into
from fyke_core.state.record import Record
from fyke_core.state.transition import ACTION, Activity, Outcome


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


def learner_for(bundle: Bundle | None, settings: Settings) -> Learner | None:
    if bundle is None or "two_tower" not in bundle.parts:
        return None
    from fyke_stream.online import TowerLearner  # loads torch

    return TowerLearner(bundle.parts["two_tower"], settings)


def teach(
    learner: Learner, user_keys: np.ndarray, rows: Activity, outcome: Outcome, weights: np.ndarray
) -> Pulls | None:
    """Move the ID embeddings, inside the outcome's records, of the users who did something new."""
    words, offsets = outcome.words, outcome.offsets
    users, cities, starts, has_profile, *seeds = _gather(words, offsets, rows, outcome.new, weights)

    def fields(position: int) -> Fields:
        if not has_profile[position]:
            return {}
        return stamped.current(Record(words[offsets[users[position]] : offsets[users[position] + 1]]).profile.fields)

    halves, places = words.view(np.float16), 4 * starts[:, None] + np.arange(learner.dimensions)
    learned = learner.step(Clicks(user_keys[users], cities, halves[places].astype(np.float32), *seeds, fields))  # type: ignore[call-arg, arg-type]
    halves[places] = learned.embeddings
    if len(learned.item_keys) == 0:
        return None
    return Pulls(learner.stamp, learned.item_keys.tobytes(), learned.item_pulls.astype(np.float16).tobytes())


@kernel
def _gather(
    words: np.ndarray, offsets: np.ndarray, rows: Activity, new: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, ...]:
    """The users with new actions; their cities, embeddings' offsets and whether they have profiles; their seeds."""
    clicked = np.flatnonzero(new & (rows.kinds == ACTION))
    users, cities = np.empty(len(clicked), np.int64), np.empty(len(clicked), np.int64)
    starts, has_profile = np.empty(len(clicked), np.int64), np.empty(len(clicked), np.bool_)
    indptr, room = np.zeros(len(clicked) + 1, np.int64), offsets[-1] // 2
    keys, likes, times = np.empty(room, np.int64), np.empty(room, np.float32), np.empty(room, np.int64)
    is_new = np.empty(room, np.bool_)
    count = begin = 0
    while begin < len(clicked):
        user, end = rows.users[clicked[begin]], begin
        while end < len(clicked) and rows.users[clicked[end]] == user:
            end += 1
        record = words[offsets[user] : offsets[user + 1]]
        parts = layout.sections(record)
        users[count], cities[count], has_profile[count] = user, record[layout.CITY], len(parts[7]) > 0
        starts[count] = offsets[user + 1] - (len(parts[7]) + 7) // 8 - len(parts[6])
        seed_keys, seed_likes, seed_times = history.seeds((parts[0], parts[1], parts[2]), parts[3], weights)
        new_keys, first = rows.keys[clicked[begin:end]], indptr[count]
        table = table_of(new_keys)
        copy_into(keys[first:], seed_keys)
        copy_into(likes[first:], seed_likes)
        copy_into(times[first:], seed_times)
        for i in range(len(seed_keys)):
            is_new[first + i] = table[slot_of(table, new_keys, seed_keys[i])] >= 0
        indptr[count + 1] = first + len(seed_keys)
        count, begin = count + 1, end
    size = indptr[count]
    seeds = (indptr[: count + 1], keys[:size], likes[:size], times[:size], is_new[:size])
    return (users[:count], cities[:count], starts[:count], has_profile[:count]) + seeds  # noqa: RUF005 (Numba)
