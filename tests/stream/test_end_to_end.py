"""From a producer through Kafka, `fyke stream` and Redis to `fyke serve`."""

import time

import polars as pl

import fyke
from fyke_stream import monitor
from tests.cluster import eventually
from tests.scene import click, ids
from tests.stream.feeds import states


def ebnerd_slice(shared_data):
    """The last two weeks of 150 readers, moved to end a minute ago. Each gets a ranking too, for the cache."""
    rows = pl.read_parquet(shared_data / "ebnerd" / "events.parquet").with_columns(pl.col("ts").dt.epoch("ms"))
    rows = rows.with_columns(pl.col("ts") - pl.col("ts").max() + int(time.time() - 60) * 1000)
    rows = rows.filter(pl.col("ts") > (time.time() - 14 * 86400) * 1000)
    users = rows["user"].unique().sort()[:150].to_list()
    newest = rows["item"].unique(maintain_order=True)[-80:].to_list()
    rankings = [{"type": "ranked", "user": user, "items": newest, "ts": int(time.time()) - 30} for user in users]
    return rows.filter(pl.col("user").is_in(users)).to_dicts() + rankings


def test_real_clicks_and_exposures(cluster, shared_data, tmp_path):
    events = ebnerd_slice(shared_data)
    cluster.start_worker()
    cluster.send(events)
    cluster.drain()
    with fyke.Engine(tmp_path / "embedded") as embedded:
        embedded.ingest(events)
        expected = states(embedded, events)
    assert states(cluster.engine, events) == expected
    assert all(map(any, zip(*expected.values(), strict=True)))  # there were histories, caches and exposures

    version = cluster.engine.train("itemcf,two_tower").version
    client = cluster.enter_context(cluster.start_server().client())
    seen = {user: set() for user in expected}
    for event in events:
        seen[event["user"]].add(event.get("item"))
    for user, items in seen.items():
        result = client.recall(user, k=100)
        assert (result.model, len(result.items), items & set(ids(result))) == (version, 100, set())

    user = next(user for user, (history, _, _) in expected.items() if history)
    before = {name: ids(client.recall(user, k=20, channels=[name])) for name in ("itemcf", "two_tower")}
    clicked = before["itemcf"][0]
    client.ingest([click(user, clicked)])
    eventually(lambda: clicked not in ids(client.recall(user, k=20, channels=["itemcf"])))
    for name, earlier in before.items():
        assert ids(client.recall(user, k=19, channels=[name])) != [item for item in earlier if item != clicked][:19]

    # The worker picks the bundle up by itself, and learns from then on.
    unseen = iter(ids(client.recall(user, k=500)))
    while not cluster.engine.user(user).has_embedding:
        cluster.send(click(user, next(unseen)))
        time.sleep(0.3)


def test_paging_works_while_the_worker_is_stopped(cluster):
    worker = cluster.start_worker()
    cluster.send([{"type": "item", "item": number} for number in range(49)])
    cluster.drain()
    cluster.send({"type": "item", "item": 49})
    eventually(lambda: len(cluster.engine.recall("reader").items) == 50)
    worker.terminate()
    assert worker.wait() == 0
    assert monitor.consumer_lag(cluster.settings)[f"{cluster.name}.state"] == 0  # a clean stop commits

    client = cluster.enter_context(cluster.start_server().client())
    pages = [ids(client.recall("reader", k=10, mark_exposed=True)) for _ in range(6)]
    assert [len(page) for page in pages] == [10, 10, 10, 10, 10, 0]
    assert len({item for page in pages for item in page}) == 50

    # The pages are in Kafka too, so they outlast the state.
    assert cluster.run("rebuild") == (0, "Rebuilt the state from 55 events.\n")
    assert (len(client.recall("reader").items), len(client.recall("other").items)) == (0, 50)
