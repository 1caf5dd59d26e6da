"""Every kind of recall from Python, for light and heavy users: `python -m benchmarks.paths [DATA] [--redis]`.

It generates 1,000 items and trains every channel, unless DATA names a folder that `benchmarks.scale` kept.
A figure is the median microseconds of `Engine.recall` at k=100, with the store's round trip. Answers are checked
for seen items, and those that may be topped up must be full.
"""

import argparse
import random
import tempfile
import time
from contextlib import ExitStack
from functools import partial

import numpy as np

from fyke import Engine
from fyke.cli.tables import print_table
from fyke.demo.world import World
from fyke_core import events as schema
from tests.services import Redis
from tests.serving.server import ids

K, CALLS, USERS, BATCH = 100, 60, 4, 32
SHAPES = ((1, 0), (200, 0), (200, 50_000))  # clicks and exposures of a user
QUICK = {name: {"epochs": 1} for name in ("two_tower", "mf", "youtube_dnn", "deep_retrieval")}


def add_users(engine, clicks, exposures):
    """Users with what they have seen. In a small catalogue, most of that is items that have since been withdrawn."""
    items, now, users = engine.recaller.replica.catch_up().catalogue.ids, time.time(), {}
    draws = random.Random(clicks + exposures)
    for number in range(USERS):
        user, clicked = f"paths-{now}-{number}", draws.sample(items, clicks)
        shown = draws.sample(items, min(exposures, len(items) // 10))
        gone = [f"gone-{item}" for item in range(exposures - len(shown))]
        events = [{"type": "delete_item", "item": item, "ts": now + 1} for item in gone if number == 0]
        events += [{"type": "click", "user": user, "item": item, "ts": now - i} for i, item in enumerate(clicked)]
        pages = [(shown + gone)[start : start + 100] for start in range(0, exposures, 100)]
        events += [
            {"type": "exposure", "user": user, "items": page, "ts": now - 4000 * i} for i, page in enumerate(pages)
        ]
        for start in range(0, len(events), 5000):
            engine.intake.applier.apply(schema.parse(events[start : start + 5000], engine.settings.actions))
        users[user] = {*clicked, *shown}
    return users


def paths_of(engine):
    """By name: a call from a user to results, and whether those must be full."""
    catalogue, model = engine.recaller.replica.live.catalogue, engine.models.refresh()
    fields, item = catalogue.fields(0), catalogue.ids[0]

    def recall(user, **options):
        return [engine.recall(user, K, **options)]

    options = {
        "blend": {},
        "filter, one topic": {"filter": {"topic": fields["features"]["topic"]}},
        "filter, one author": {"filter": {"author": fields["author"]}},
        "filter, a range": {"filter": {"minutes": {"lt": 20}}},
        "caps": {"caps": {"author": 5}},
        "fields": {"fields": ["title"]},
        "explain": {"explain": True},
        **{name: {"channels": [name]} for name in model.channels},
    }
    paths = {
        name: (partial(recall, **given), not {"filter", "channels"} & given.keys()) for name, given in options.items()
    }
    paths["similar"] = (lambda user: [engine.similar(item, K, user=user)], True)
    paths[f"batch of {BATCH}, each"] = (lambda user: engine.recall_batch([{"user": user, "k": K}] * BATCH), True)
    return paths


def microseconds(call, must_fill, users):
    seconds = []
    for user, seen in list(users.items()) * (CALLS // USERS):
        started = time.perf_counter()
        results = call(user)
        seconds.append((time.perf_counter() - started) / len(results))
        assert seen.isdisjoint(ids(results[0])) and (len(set(ids(results[0]))) == K or not must_fill)
    return f"{np.median(seconds) * 1e6:,.0f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="?")
    parser.add_argument("--redis", action="store_true", help="keep the generated state in Redis, not SQLite")
    flags = parser.parse_args()
    with ExitStack() as stack:
        if flags.data:
            engine = stack.enter_context(Engine(flags.data))
        else:
            folder, redis = (
                stack.enter_context(tempfile.TemporaryDirectory()),
                flags.redis and stack.enter_context(Redis()),
            )
            engine = stack.enter_context(Engine(folder, redis=redis.url if redis else None, channels=QUICK))
            engine.load(World(items=1000, users=1000, seed=7).rows(30_000))
            engine.train("all")
        engine.recall()
        groups = [add_users(engine, *shape) for shape in SHAPES]
        rows = [(name, *(microseconds(*path, users) for users in groups)) for name, path in paths_of(engine).items()]
        print(f"The blend uses {', '.join(engine.models.current.blend.channels)}.")
    print_table(("µs", *(f"{clicks} clicks, {shown:,} exposures" for clicks, shown in SHAPES)), rows)


if __name__ == "__main__":
    main()
