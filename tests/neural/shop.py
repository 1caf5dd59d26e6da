"""A small world with a known answer: each user keeps to one genre."""

import random

import fyke

NOW = 1_700_000_000
GENRES, PER_GENRE, USERS, CLICKS = 6, 20, 120, 8
QUICK = {"dimensions": 16, "history": 8, "epochs": 4}


def item(genre, number):
    return f"g{genre}-{number}"


def click(user, name, ts=NOW):
    return {"type": "click", "user": user, "item": name, "ts": ts}


def catalogue():
    return [
        {"type": "item", "item": item(genre, number), "ts": NOW - 9000, "features": {"genre": f"g{genre}"}}
        for genre in range(GENRES)
        for number in range(PER_GENRE)
    ]


def clicks():
    """User `u7` keeps to genre 7 % GENRES."""
    chance = random.Random(0)
    return [
        click(f"u{user}", item(user % GENRES, number), NOW - 5000 + user + 200 * step)
        for user in range(USERS)
        for step, number in enumerate(chance.sample(range(PER_GENRE), CLICKS))
    ]


def open_engine(folder, channel, **options):
    channels = {channel: QUICK | options}
    return fyke.Engine(folder, clock=lambda: NOW + 1000, channels=channels, train={"learn_blend": False})


def trained(folder, channel, events=None, **options):
    engine = open_engine(folder, channel, **options)
    engine.ingest(catalogue() + clicks() if events is None else events)
    engine.train([channel])
    return engine


def recalled(engine, channel, user=None, k=10, **request):
    return [found.id for found in engine.recall(user, k, channels=[channel], **request).items]


def share_of(genre, names):
    return sum(name.startswith(f"g{genre}-") for name in names) / len(names)


def part_of(engine, channel):
    return engine.models.refresh().channels[channel].part
