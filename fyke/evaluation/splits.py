"""Evaluation protocols: what is trained on, and what is to be predicted."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import polars as pl

from fyke_core.errors import BadInput
from fyke_core.settings import Settings
from fyke_offline.dataset import Dataset
from fyke_offline.holdout import from_the_end, split_at, split_off

TEST_SHARE = 0.1  # of the interactions, when no time is given


class Case(NamedTuple):
    user: str
    wanted: list[str]
    history: list[str] | None = None  # known to the request, but not trained on


@dataclass(frozen=True)
class Split:
    protocol: str
    train: pl.DataFrame  # log rows
    cases: list[Case]
    start: int | None = None  # of the test period, for a split in time
    later: pl.DataFrame = field(default_factory=pl.DataFrame)  # its log rows, in order


def leave_last_out(data: Dataset) -> Split:
    """Each user's last item is the test. The one before it comes with the request, as in the published protocol."""
    places = np.where(np.diff(data.indptr)[data.users] >= 3, from_the_end(data), 2)
    users = data.user_ids.gather(data.users[places == 0])
    last, before_last = (data.item_ids.gather(data.items[places == place]) for place in (0, 1))
    cases = [Case(user, [item], [known]) for user, item, known in zip(users, last, before_last, strict=True)]
    return Split("leave-last-out", split_off(data, places < 2)[0].collect(), cases)


def split_in_time(data: Dataset, settings: Settings, start: int | None) -> Split:
    """All that a user chose from `start` on is the test."""
    start = int(np.quantile(data.times, 1 - TEST_SHARE, method="higher")) if start is None else start
    train, later = (rows.collect() for rows in split_at(data.log, start, int(data.times.max())))
    later = later.sort("ts", "user", "item")
    return Split("time split", train, _cases(later, train, settings), start, later)


def given_test(data: Dataset, settings: Settings, test: pl.DataFrame) -> Split:
    train = data.log.collect()
    return Split("given test file", train, _cases(test, train, settings))


def _cases(test: pl.DataFrame, train: pl.DataFrame, settings: Settings) -> list[Case]:
    """An item that the user had already consumed can't be recalled, so it isn't asked for."""
    chosen = test.filter(pl.col("type").is_in(list(settings.actions)))
    if not settings.repeats:
        consuming = [name for name, action in settings.actions.items() if action.consumes]
        chosen = chosen.join(train.filter(pl.col("type").is_in(consuming)), on=["user", "item"], how="anti")
    return [Case(*row) for row in chosen.group_by("user").agg(pl.col("item").unique()).sort("user").iter_rows()]


def check_usable(split: Split, settings: Settings) -> None:
    if not split.train["type"].is_in(list(settings.actions)).any():
        raise BadInput(f"the {split.protocol} leaves nothing to train on")
    if not split.cases:
        hint = ": no user has three items" if split.protocol == "leave-last-out" else ""
        raise BadInput(f"the {split.protocol} leaves nothing to test on{hint}")
