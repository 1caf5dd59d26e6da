"""Sets recent events aside, to fit the blend and judge a bundle on events that its channels haven't seen."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from fyke_core.settings import Settings
from fyke_offline.dataset import Dataset

MIN_HELD_OUT = 1000  # interactions; fewer can't tell one blend from another
TAIL_SHARE, MAX_TAIL = 0.1, 300_000
MAX_USERS = 12_000
USER_SHARE = 0.1  # the most of a user's items that are held out, rounded up
MIN_DISTINCT_TIMES = 0.05  # with fewer per interaction, times are taken to be made up or absent
DESCRIPTIONS = ("item", "user")


@dataclass(frozen=True)
class Holdout:
    before: pl.LazyFrame  # the log without the held-out events
    after: pl.DataFrame  # those, in time order
    held: np.ndarray  # marks them among the data's interactions
    start: int | None  # their first moment; None if they were taken per user instead


def hold_out(data: Dataset, settings: Settings, not_before: int = 0) -> Holdout | None:
    """None if there are too few events. `not_before` asks for a cut in time, no earlier than that."""
    if len(data.items) < 3 * MIN_HELD_OUT:
        return None
    way = settings.train.holdout
    if way == "time" or (way == "auto" and pl.Series(data.times).n_unique() >= MIN_DISTINCT_TIMES * len(data.times)):
        size = int(np.clip(TAIL_SHARE * len(data.times), MIN_HELD_OUT, MAX_TAIL))
        start = max(int(np.partition(data.times, -size)[-size]), not_before)
        held = data.times >= start
        before, after = split_at(data.log, start, int(data.times.max()))
        holdout = Holdout(before, after.sort("ts").collect(), held, start)
    elif not_before:
        return None
    else:
        held = _last_of_some_users(data, np.random.default_rng(settings.train.seed))
        before, after = split_off(data, held)
        holdout = Holdout(before, after.sort("ts").collect(), held, None)
    return holdout if MIN_HELD_OUT <= held.sum() <= len(held) // 2 else None


def split_at(log: pl.LazyFrame, start: int, last_action: int) -> tuple[pl.LazyFrame, pl.LazyFrame]:
    """The events before `start`, and the rest.

    Descriptions from after the last action are a catalogue that was imported later, and count as always known.
    """
    is_known = (pl.col("ts") < start) | (pl.col("type").is_in(DESCRIPTIONS) & (pl.col("ts") > last_action))
    return log.filter(is_known), log.filter(~is_known)


def split_off(data: Dataset, held: np.ndarray) -> tuple[pl.LazyFrame, pl.LazyFrame]:
    """The events apart from those of these interactions, and those."""
    pairs = pl.LazyFrame(
        {"user": data.user_ids.gather(data.users[held]), "item": data.item_ids.gather(data.items[held])}
    )
    return data.log.join(pairs, on=["user", "item"], how="anti"), data.log.join(pairs, on=["user", "item"], how="semi")


def from_the_end(data: Dataset) -> np.ndarray:
    """For each interaction, how many of its user's come after it."""
    return data.indptr[1:][data.users] - 1 - np.arange(len(data.items))


def _last_of_some_users(data: Dataset, random: np.random.Generator) -> np.ndarray:
    lengths = np.diff(data.indptr)
    users = random.permutation(np.flatnonzero(lengths >= 2))[:MAX_USERS]
    is_unordered = data.times[data.indptr[users]] == data.times[data.indptr[users + 1] - 1]
    counts = np.zeros(data.user_count, np.int64)
    # Items in no order make one request between them. Otherwise each makes its own, and few users must give more.
    most = np.ceil(USER_SHARE * lengths[users])
    counts[users] = np.where(is_unordered, most, np.minimum(most, MAX_USERS // max(len(users), 1)))
    return from_the_end(data) < counts[data.users]
