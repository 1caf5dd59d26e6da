"""Short spellings of events, and an engine with a clock that a test can move."""

import uuid

import numpy as np

import fyke
from fyke_core import events as schema

NOW = 1_800_000_000
DAY = 86_400
QUICK_TRAINING = {"channels": ["itemcf"], "learn_blend": False}


class Clock:
    def __init__(self, now=NOW):
        self.now = now

    def __call__(self):
        return self.now


def engine_at(folder, clock=None, **settings):
    return fyke.Engine(folder, clock or Clock(), **{"train": QUICK_TRAINING, **settings})


def redis_engine(folder, redis_url, clock=None, **settings):
    """An engine on Redis whose `ingest` applies events directly, as the stream worker would."""
    engine = engine_at(folder, clock, redis=redis_url, redis_prefix=uuid.uuid4().hex, **settings)

    def accept(events, at_once=False):
        schema.stamp(events, int(engine.clock() * 1e9))
        engine.intake.applier.apply(events)

    engine.intake.accept = accept
    return engine


def event(kind, **fields):
    return {"type": kind, **{name: value for name, value in fields.items() if value is not None}}


def click(user, item, ts=None, **fields):
    return event("click", user=user, item=item, ts=ts, **fields)


def item(name, **fields):
    return event("item", item=name, **fields)


def exposure(user, items, ts=None):
    return event("exposure", user=user, items=list(items), ts=ts)


def ranked(user, items, ts=None):
    return event("ranked", user=user, items=list(items), ts=ts)


def names(count, prefix="i"):
    return [f"{prefix}{i}" for i in range(count)]


def ids(result):
    return [entry.id for entry in result.items]


def history(engine, user):
    return [entry.item for entry in engine.user(user).history]


def unseen(engine, user, **options):
    """Every item that the user may get."""
    return set(ids(engine.recall(user, 10_000, channels=["trending"], **options)))


def taste_clicks(users=300, groups=6, per_group=20, length=8, start=NOW - DAY, span=DAY, seed=0, prefix="u"):
    """Each user clicks within one group of items, `g<group>-<n>`; users come one after another over `span` seconds."""
    random = np.random.default_rng(seed)
    return [
        click(f"{prefix}{user}", f"g{user % groups}-{n}", start + span * (user + place / length) / users)
        for user in range(users)
        for place, n in enumerate(random.choice(per_group, length, replace=False))
    ]


def taste_items(groups=6, per_group=20, ts=NOW - DAY):
    """Fields for those items: a group shares two authors, a city, a place and a genre."""
    return [
        item(
            f"g{group}-{n}",
            ts=ts,
            title=f"Story {n} about topic{group}",
            author=f"a{group}-{n % 2}",
            city=f"c{group}",
            lat=10.0 * group,
            lon=20.0,
            published=ts - n,
            features={"genre": f"genre{group}", "n": n},
        )
        for group in range(groups)
        for n in range(per_group)
    ]
