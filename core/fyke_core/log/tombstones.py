"""What was deleted, by hash, and the rows that this covers.

A tombstone covers one user's or item's events in a span of time. That is all time until a deletion; or, for a guest
whose account was deleted, the stretch that was merged into that account.
"""

from collections.abc import Callable

import msgspec
import polars as pl
from xxhash import xxh3_64_hexdigest

from fyke_core.ids import keys_of, user_digest
from fyke_core.log.rows import GUEST, IS_MERGE, REJECTED

TOMBSTONES = pl.Schema({"kind": pl.String(), "hash": pl.Binary(), "after": pl.Int64(), "until": pl.Int64()})
ALWAYS = -1  # as `after`

_HASHES: dict[str, Callable[[str], bytes]] = {"user": user_digest, "item": lambda item: keys_of([item]).tobytes()}


def fingerprint(tombstones: pl.DataFrame) -> str:
    return xxh3_64_hexdigest(msgspec.msgpack.encode(tombstones.rows()))


def tombstones_after(held: pl.DataFrame, fresh: pl.LazyFrame, everything: pl.LazyFrame) -> pl.DataFrame:
    """The tombstones in force: those `held`, and those that follow from the `fresh` part of `everything`."""
    is_deletion = pl.col("type").is_in(["delete_user", "delete_item"])
    news = fresh.filter(is_deletion | IS_MERGE).select("type", "user", "item", "ts").collect()
    found = [held]
    for kind in _HASHES:
        deleted = news.filter(type=f"delete_{kind}")
        found.append(_tombstones(kind, deleted.select(id=kind, after=ALWAYS, until="ts")))
    tombstones = tidied(found)
    if news.is_empty() or "user" not in tombstones["kind"]:
        return tombstones
    merges = everything.filter(IS_MERGE).select("ts", "user", guest=GUEST).unique().collect()
    merges = merges.filter(pl.col("guest") != pl.col("user")).sort("ts")
    merges = merges.with_columns(after=pl.col("ts").shift(fill_value=ALWAYS).over("guest"))
    while True:  # an account can have been merged into another in turn
        doomed = merges.filter(_covered(_spans(tombstones, "user", merges["user"]), pl.col("user")))
        more = tidied([tombstones, _tombstones("user", doomed.select(id="guest", after="after", until="ts"))])
        if more.equals(tombstones):
            return tombstones
        tombstones = more


class Erasure:
    """Finds the IDs in some rows that tombstones stand for. Only IDs from before the last deletion are hashed."""

    def __init__(self, tombstones: pl.DataFrame, rows: pl.LazyFrame) -> None:
        mentions = {
            "user": (pl.col("user"), GUEST),
            "item": (pl.col("item"), pl.col("items").explode(), REJECTED.explode()),
        }
        self._spans = {}
        for kind, columns in mentions.items():
            ids, last = pl.Series(dtype=pl.String), tombstones.filter(kind=kind)["until"].max()
            if last is not None:
                early = rows.filter(pl.col("ts") <= last)
                ids = pl.concat(early.select(id=column).unique() for column in columns).collect().to_series()
            self._spans[kind] = _spans(tombstones, kind, ids)

    def __bool__(self) -> bool:
        return any(len(spans) for spans in self._spans.values())

    def applied_to(self, rows: pl.LazyFrame) -> pl.LazyFrame:
        """Drops the covered rows, the deletions themselves among them, and takes covered items out of lists."""
        users, items = self._spans["user"], self._spans["item"]
        if len(users):
            rows = rows.filter(~_covered(users, pl.col("user")), ~_covered(users, GUEST))
        if len(items):
            rows = rows.filter(~_covered(items, pl.col("item")))
            gone = items["id"].implode()
            holds = [column.list.eval(pl.element().is_in(gone)).list.any() for column in (pl.col("items"), REJECTED)]
            is_touched = pl.any_horizontal(holds).fill_null(False)
            until = dict(items.select("id", "until").iter_rows())
            stripped = rows.filter(is_touched).map_batches(
                lambda touched: _stripped(touched, until),
                predicate_pushdown=False,
                projection_pushdown=False,
                streamable=True,
            )
            rows = pl.concat([rows.filter(~is_touched), stripped])
        return rows


def _stripped(rows: pl.DataFrame, until: dict[str, int]) -> pl.DataFrame:
    """A row whose lists end up empty goes too."""
    lists, rests, is_kept = [], [], []
    for time, items, rest in rows.select("ts", "items", "rest").iter_rows():
        fields = msgspec.json.decode(rest) if rest else {}
        lists.append([item for item in items or () if time > until.get(item, -1)])
        if rejected := [item for item in fields.pop("rejected", ()) if time > until.get(item, -1)]:
            fields["rejected"] = rejected
        rests.append(msgspec.json.encode(fields, order="sorted").decode() if fields else None)
        is_kept.append(bool(lists[-1] or rejected))
    changed = {"items": pl.Series(lists, dtype=pl.List(pl.String)), "rest": pl.Series(rests, dtype=pl.String)}
    return rows.with_columns(**changed).filter(pl.Series(is_kept, dtype=pl.Boolean))


def _tombstones(kind: str, spans: pl.DataFrame) -> pl.DataFrame:
    hashed = spans.with_columns(kind=pl.lit(kind), hash=_hashes(kind, spans["id"]))
    return hashed.select(TOMBSTONES.names()).cast(TOMBSTONES)


def _hashes(kind: str, ids: pl.Series) -> pl.Series:
    return pl.Series(list(map(_HASHES[kind], ids.to_list())), dtype=pl.Binary)


def tidied(pieces: list[pl.DataFrame]) -> pl.DataFrame:
    """In one order, and without those that a deletion covers anyway."""
    tombstones = pl.concat(pieces).group_by("kind", "hash", "after").agg(pl.max("until"))
    is_deletion = pl.col("after") == ALWAYS
    deleted = pl.when(is_deletion).then("until").otherwise(-1).max().over("kind", "hash")
    return tombstones.filter(is_deletion | (pl.col("until") > deleted)).sort("kind", "hash", "after")


def _spans(tombstones: pl.DataFrame, kind: str, ids: pl.Series) -> pl.DataFrame:
    """The `id`, `after` and `until` of the tombstones of these IDs."""
    ids = ids.drop_nulls().unique()
    known = pl.DataFrame({"id": ids, "hash": _hashes(kind, ids)})
    return known.join(tombstones.filter(kind=kind), on="hash").select("id", "after", "until")


def _covered(spans: pl.DataFrame, ids: pl.Expr) -> pl.Expr:
    covered = pl.lit(False)
    # A lookup gives one span for an ID, so the few IDs with more take further rounds.
    for some in spans.with_columns(round=pl.int_range(pl.len()).over("id")).partition_by("round"):
        after, until = (ids.replace_strict(some["id"], some[edge], default=ALWAYS) for edge in ("after", "until"))
        is_after = pl.lit(True) if (some["after"] == ALWAYS).all() else pl.col("ts") > after
        covered |= is_after & (pl.col("ts") <= until)
    return covered
