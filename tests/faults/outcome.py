"""All that a run leaves which must not depend on order, repeats or faults."""

import polars as pl

from fyke_core.ids import key_of, keys_of, user_digest
from fyke_core.live import catalogue
from fyke_core.live.replica import Replica
from fyke_core.log import Log
from fyke_core.state import barred, bloom
from fyke_core.state.record import Record, words_of
from tests.faults.feed import ERASED

INTRUDERS = ("poisoner", "aborter")  # users who appear only in records that must have no effect


def outcome_of(engine, feed):
    """Each part is a dictionary."""
    return _users_of(engine, feed) | _items_of(engine) | {"log": _log_of(engine)}


def differences(found, clean):
    """A line for each part that differs."""
    lines = []
    for part, expected in clean.items():
        held = found[part]
        if keys := [key for key in expected.keys() | held.keys() if held.get(key) != expected.get(key)]:
            example = f"{keys[0]} has {held.get(keys[0])!s:.200}, not {expected.get(keys[0])!s:.200}"
            lines.append(f"{part}: {len(keys):,} of {len(expected):,} differ; {example}")
    return lines


def lost_pages(engine, shown):
    """A line for each user whose marked pages aren't all in their filter and in the log."""
    rows = Log(engine.settings.data).scan().filter(pl.col("user").is_in(list(shown)))
    logged = set(rows.select("user", "items").explode("items").collect().iter_rows())
    return [
        f"pages: {user} lacks {lost}"
        for (user, items), record in zip(shown.items(), _records(engine, shown), strict=True)
        if (lost := [i for i in items if (user, i) not in logged or not bloom.contains(record.exposures, key_of(i), 0)])
    ]


def _records(engine, users):
    return [Record(words_of(record)) for record in engine.store.read(list(map(user_digest, users))).records]


def _users_of(engine, feed):
    parts = {"history": {}, "seen items": {}, "cache": {}, "follows": {}, "profile": {}}
    users = sorted({*(event["user"] for event in feed.events if "user" in event), *INTRUDERS})
    deleted = {key_of(event["item"]) for event in feed.events if event["type"] == "delete_item"}
    exposed = {user: set() for user in users}
    for event in feed.events:
        if event["type"] == "exposure":
            exposed[event["user"]].update(event["items"])
        elif event["type"] == "merge_user":
            exposed[event["user"]].update(exposed[event["from"]])
    for user, record in zip(users, _records(engine, users), strict=True):
        # A restore from the log leaves deleted items out. Filters' bytes, and so their false alarms, may differ.
        entries = zip(record.keys.tolist(), record.times.tolist(), record.marks.tolist(), strict=True)
        filtered = [key for key in keys_of(sorted(exposed[user])).tolist() if bloom.contains(record.exposures, key, 0)]
        # An item that was clicked again is in the history, and may also be among those that have left it.
        recent = {barred.entry(key, barred.CONSUMED, 0) >> 32 for key in record.keys.tolist()}
        parts["history"][user] = [entry for entry in entries if entry[0] not in deleted]
        parts["seen items"][user] = filtered, [word for word in record.barred.tolist() if word >> 32 not in recent]
        parts["cache"][user] = record.cache[::3].tolist(), record.cache[1::3].tolist()
        parts["follows"][user] = record.profile.follows
        parts["profile"][user] = record.profile.fields, record.profile.searches
    return parts


def _items_of(engine):
    live = Replica(engine.store, engine.settings).catch_up()
    items, counts = live.catalogue, live.trends.counts
    rows = {item: row for row, item in enumerate(items.ids) if item and not item.startswith(ERASED)}
    return {
        "catalogue": {
            item: (items.fields(row), items.facts[row, catalogue.SERVED_UNTIL]) for item, row in rows.items()
        },
        "trend counts": {item: counts[row, -1] for item, row in rows.items()},  # the count that never decays
    }


def _log_of(engine):
    """By time, which no two events of a feed share: the hashes of the rows that a reader gets."""
    rows = Log(engine.settings.data).scan().filter(~pl.col("user").fill_null("").str.starts_with("pager"))
    return dict(rows.select("ts", row=pl.struct(pl.all()).hash()).group_by("ts").all().collect().iter_rows())
