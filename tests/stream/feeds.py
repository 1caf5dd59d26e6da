"""Events to send, and what to compare afterwards."""

import random
import time

from fyke_core.ids import key_of, user_digest
from fyke_core.live.change import Change
from fyke_core.state import bloom
from fyke_core.state.record import Record, words_of
from fyke_core.state.transition import SIGNAL_WORDS
from fyke_core.stores.base import START


def mixed_feed(size, users, prefix="u"):
    """Clicks, exposures and rankings, a tenth of a second apart, that end now."""
    chance, start, events = random.Random(0), int(time.time()) - size // 10 - 1, []
    for number in range(size):
        event = {"user": f"{prefix}{chance.randrange(users)}", "ts": start + number / 10}
        kind = chance.choices(["click", "exposure", "ranked"], [6, 3, 1])[0]
        items = [f"i{item}" for item in chance.sample(range(5000), 4)]
        events.append(event | {"type": kind} | ({"item": items[0]} if kind == "click" else {"items": items}))
    return events


def states(engine, events):
    """The history and cache of each user in the events, and which of the items shown to them stay filtered."""
    shown = {event["user"]: set() for event in events}
    for event in events:
        if event["type"] == "exposure":
            shown[event["user"]].update(event.get("items") or [event["item"]])
    return {user: _state(engine, user, items) for user, items in shown.items()}


def _state(engine, user, shown):
    """The cache as stored: which of its items the filter stops wrongly depends on the order of the exposures."""
    record = Record(words_of(engine.store.read([user_digest(user)]).records[0]))
    filtered = {item for item in shown if bloom.contains(record.exposures, key_of(item), 0)}
    return engine.user(user).history, record.cache[::3].tolist(), filtered


def counted_clicks(store):
    """How many clicks have been added to the trends."""
    entries = store.changes(START, 1_000_000)
    assert entries[0].follows == START, "the feed was trimmed"
    return sum(len(Change.decode(entry.change).signals) for entry in entries) // (8 * SIGNAL_WORDS)
