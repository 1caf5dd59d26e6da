"""What `fyke demo` shows. Everything here goes over HTTP, as an application's calls would."""

import time
from collections.abc import Collection
from typing import NoReturn

import numpy as np

from fyke.cli.tables import print_table
from fyke.client import Client
from fyke.demo import words
from fyke.demo.world import World
from fyke_core.api import Item, Result
from fyke_core.errors import FykeError

PAGE = 8
FIELDS = ["title", "topic"]
ROUNDS_A_SECOND, EVENTS_A_ROUND, VIEWS_A_ROUND = 4, 20, 3


def tell(client: Client, world: World) -> None:
    reader = f"visitor-{int(time.time())}"
    first, second = (_best_opening(client, topic) for topic in ("Baking", "Astronomy"))

    print("\n1. A new visitor, of whom nothing is known, gets a bit of everything.\n")
    _show(client.recall(reader, PAGE, fields=FIELDS))
    for step, item in enumerate((first, second), 2):
        before = _ids(client.recall(reader, PAGE))
        started = time.perf_counter()
        client.ingest({"type": "click", "user": reader, "item": item.id})
        after = client.recall(reader, PAGE, fields=FIELDS)
        took = f"Click and recall took {(time.perf_counter() - started) * 1000:.0f} ms"
        print(f'\n{step}. They click "{_field(item, "title")}". {took}; * marks what changed.\n')
        _show(after, before)

    shown = _ids(after)
    client.ingest({"type": "exposure", "user": reader, "items": shown})
    print("\n4. That page is marked as shown, so the next one has none of it.\n")
    _show(client.recall(reader, PAGE, fields=FIELDS), shown)
    everything = _ids(client.recall(reader, len(world.item_ids)))
    if returned := {*shown, first.id, second.id}.intersection(everything):
        raise FykeError(f"seen items came back: {', '.join(sorted(returned))}")
    print(f"\nAsked for the whole catalogue, Fyke gives {len(everything):,} items: none that was shown or clicked.")


def keep_busy(client: Client, world: World) -> NoReturn:
    """Generated users ask for pages, and click what suits their tastes, amid other traffic."""
    random = np.random.default_rng()
    while True:
        events = world.traffic(EVENTS_A_ROUND)
        for user in random.integers(len(world.user_ids), size=VIEWS_A_ROUND).tolist():
            name, tastes = world.user_ids[user], world.user_niches[user] % len(words.TOPICS)
            page = client.recall(name, PAGE, fields=["topic"], mark_exposed=True)
            liked = [item for item in page.items if _field(item, "topic") in (words.TOPICS[topic] for topic in tastes)]
            if liked and random.random() < 0.5:
                events.append({"type": "click", "user": name, "item": liked[0].id, "request_id": page.request_id})
        client.ingest(events)
        time.sleep(1 / ROUNDS_A_SECOND)


def _best_opening(client: Client, topic: str) -> Item:
    """A popular first part of a series."""
    popular = client.recall(k=200, filter={"topic": topic}, fields=FIELDS).items
    return next(item for item in popular if _field(item, "title").endswith("part 1"))


def _ids(result: Result) -> list[str]:
    return [item.id for item in result.items]


def _field(item: Item, name: str) -> str:
    return (item.fields or {}).get(name, "")


def _show(result: Result, before: Collection[str] | None = None) -> None:
    def row(item: Item) -> list[str]:
        mark = "" if before is None or item.id in before else "*"
        return [mark, _field(item, "title"), _field(item, "topic"), ", ".join(item.channels)]

    print_table(("", "title", "topic", "found by"), map(row, result.items))
