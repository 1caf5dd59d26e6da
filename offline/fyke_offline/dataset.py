"""What training sees of the log: each user's distinct items in order, and the fields of items and users."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl
from scipy import sparse

from fyke_core.ids import keys_of, user_digest, user_keys_of
from fyke_core.kernels import tie_breaks
from fyke_core.log.rows import GUEST, IS_MERGE
from fyke_core.settings import Settings
from fyke_offline.fields import Holders, current_fields, holders_of


@dataclass(frozen=True)
class Dataset:
    """User u's interactions are positions `indptr[u]:indptr[u + 1]` of `items`, `likes` and `times`, oldest first.

    Rows are ordered by key, never by ID, whose order can leak the answer. An item that only has fields has a row too.
    """

    item_ids: pl.Series
    item_keys: np.ndarray  # int64
    item_fields: Holders
    user_ids: pl.Series
    user_keys: np.ndarray  # int64
    user_fields: Holders  # `city` is the latest that any of the user's events gave
    indptr: np.ndarray  # int64
    items: np.ndarray  # int32 item rows
    likes: np.ndarray  # float32: the summed weights of the user's distinct actions on the item
    times: np.ndarray  # int64 nanoseconds of the latest of those actions
    log: pl.LazyFrame  # every event, for exposures, `ranked` lists and searches

    def __getstate__(self) -> dict[str, np.ndarray]:
        """A model's replica on another machine gets the arrays alone: it reads neither the log, nor IDs, nor fields."""
        return {name: value for name, value in vars(self).items() if isinstance(value, np.ndarray)}

    @property
    def item_count(self) -> int:
        return len(self.item_keys)

    @property
    def user_count(self) -> int:
        return len(self.user_keys)

    @cached_property
    def users(self) -> np.ndarray:
        """The int32 user row of each interaction."""
        return np.repeat(np.arange(self.user_count, dtype=np.int32), np.diff(self.indptr))

    @cached_property
    def popularity(self) -> np.ndarray:
        """How many users liked each item."""
        return np.bincount(self.items, minlength=self.item_count)

    def matrix(self) -> sparse.csr_array:
        """Users by items, holding `like`."""
        shape = (self.user_count, self.item_count)
        return sparse.csr_array((self.likes, self.items, self.indptr), shape=shape, copy=True)


def load_dataset(log: pl.LazyFrame, settings: Settings) -> Dataset:
    """Gather the training data from log rows that are already free of repeats and deletions."""
    log = with_guests_merged(log)
    pairs = _interactions(log, settings)
    described = current_fields(log, "item")
    item_ids, item_keys = _by_key(pl.concat([pairs["item"].unique(), described["id"]]), keys_of)
    user_ids, user_keys = _by_key(pairs["user"], lambda users: user_keys_of(map(user_digest, users)))
    pairs = pairs.with_columns(rows_of(user_ids, "user"), rows_of(item_ids, "item"))
    ties = tie_breaks(user_keys[pairs["user"].to_numpy()], item_keys[pairs["item"].to_numpy()])
    pairs = pairs.with_columns(tie=ties).sort("user", "ts", "tie")
    pairs = pairs.filter(pl.int_range(pl.len(), 0, -1).over("user") <= settings.train.max_history)
    return Dataset(
        item_ids=item_ids,
        item_keys=item_keys,
        item_fields=holders_of(item_ids, described),
        user_ids=user_ids,
        user_keys=user_keys,
        user_fields=holders_of(user_ids, current_fields(log, "user"), _cities(log)),
        indptr=np.searchsorted(pairs["user"].to_numpy(), np.arange(len(user_ids) + 1)).astype(np.int64),
        items=pairs["item"].to_numpy(writable=True),
        likes=pairs["like"].to_numpy(writable=True),
        times=pairs["ts"].to_numpy(writable=True),
        log=log,
    )


def rows_of(ids: pl.Series, column: str) -> pl.Expr:
    """Turns a column of IDs into their int32 positions in `ids`, or -1."""
    return pl.col(column).replace_strict(ids, np.arange(len(ids), dtype=np.int32), default=-1, return_dtype=pl.Int32)


def _by_key(ids: pl.Series, hashes: Callable[[pl.Series], np.ndarray]) -> tuple[pl.Series, np.ndarray]:
    distinct = ids.unique()
    keys = hashes(distinct)
    order = np.argsort(keys)
    return distinct.gather(order), keys[order]


def with_guests_merged(log: pl.LazyFrame) -> pl.LazyFrame:
    """Gives a guest's events, until each merge, to the account; or, if that is merged later, to where it goes."""
    named = log.filter(IS_MERGE).select("ts", user=GUEST, account="user")
    merges = named.filter(pl.col("user") != pl.col("account")).sort("ts", "user", "account").collect()
    if merges.is_empty():
        return log
    merges = merges.with_columns(account=_last_accounts(merges))
    moved = log.sort("ts").join_asof(merges.lazy(), on="ts", by="user", strategy="forward", check_sortedness=False)
    return moved.with_columns(user=pl.coalesce("account", "user")).drop("account")


def _last_accounts(merges: pl.DataFrame) -> pl.Series:
    """Where each of these merges, in time order, leads in the end."""
    chained = merges["account"].is_in(merges["user"].implode()) | merges["user"].is_in(merges["account"].implode())
    positions, onward, accounts = chained.arg_true().reverse(), dict[str, str](), []
    for guest, account in merges[positions].select("user", "account").iter_rows():
        onward[guest] = onward.get(account, account)
        accounts.append(onward[guest])
    return merges["account"].clone().scatter(positions, pl.Series(accounts, dtype=pl.String))


def _interactions(log: pl.LazyFrame, settings: Settings) -> pl.DataFrame:
    weights = {name: action.weight for name, action in settings.actions.items() if action.weight > 0}
    actions = log.filter(pl.col("type").is_in(list(weights))).group_by("user", "item", "type").agg(pl.max("ts"))
    like = pl.col("type").replace_strict(weights, return_dtype=pl.Float32)
    liked = actions.with_columns(like=like).group_by("user", "item").agg(pl.sum("like"), pl.max("ts"))
    return liked.join(log.filter(type="dislike"), on=["user", "item"], how="anti").collect()


def _cities(log: pl.LazyFrame) -> pl.DataFrame:
    placed = log.filter(pl.col("city").is_not_null() & pl.col("user").is_not_null())
    return placed.group_by(id="user").agg(pl.col("city").max_by("ts")).collect()
