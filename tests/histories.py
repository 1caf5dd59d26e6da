"""Small logs for the tests of trained channels."""

import numpy as np

import fyke
from fyke_core.log import Log
from fyke_offline.dataset import load_dataset

START = 1_700_000_000


def clicks(histories, step=60):
    """Each user's items in order, `step` seconds apart."""
    return [
        {"type": "click", "user": user, "item": item, "ts": START + step * place}
        for user, items in histories.items()
        for place, item in enumerate(items)
    ]


def random_histories(users, items, longest, seed=0):
    random = np.random.default_rng(seed)
    return {
        f"u{user}": [f"i{item}" for item in random.choice(items, random.integers(1, longest + 1), replace=False)]
        for user in range(users)
    }


def engine_with(folder, events, **settings):
    engine = fyke.Engine(folder, train={"learn_blend": False}, **settings)
    if events:
        engine.ingest(events)
    return engine


def dataset_of(engine):
    engine.intake.tidy()
    return load_dataset(Log(engine.settings.data).scan(), engine.settings)


def scores_of(result):
    return {item.id: item.score for item in result.items}
