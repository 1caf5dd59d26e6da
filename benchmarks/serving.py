"""Recall over the network, from Redis: `python -m benchmarks.serving [--full] [--keep DIR]`. Needs Linux and wrk.

Each server has one core; Redis and the load share another. A rate is requests a CPU second of the server's process.
Answers are sampled under the load and compared with the embedded engine's, and the textbook handler's with Fyke's.
To keep a run short, the blend serves Globo's last 250,000 clicks, with a two-tower model of the default shape trained
for one epoch. `--full` takes all of Globo and the default training; `--keep` saves bundles for the next run.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

import httpx
import numpy as np
import polars as pl
import redis

from benchmarks import load
from benchmarks.importing import GLOBO
from fyke import Engine
from fyke.cli.tables import print_table
from fyke.demo.world import World
from fyke_core import events as schema
from fyke_core.log import Log
from fyke_core.shelf import Shelf
from fyke_offline.importing import read_log_rows
from fyke_serving.rpc import fyke_pb2
from tests.processes import cpu_seconds
from tests.services import NotInstalled, Redis, free_port, is_listening, program
from tests.serving.server import Server, eventually, ids

K, SECONDS, ROUNDS = 100, 4, 3
ASKING_USERS, CLICKS, EXPOSURES = 2000, 50, 500  # of each user in the ItemCF rows
SHORT_LOG = 250_000
CHECKED, LIVE_CLICKS_A_SECOND = 20, 200

Rates = tuple[float, float]  # requests a CPU second, and a second


class Bench(ExitStack):
    def __init__(self, folder: Path, keep: Path, store: Redis) -> None:
        super().__init__()
        self.folder, self.keep, self.store, self.rows = folder, keep, store, []
        self.cores = sorted(os.sched_getaffinity(0))
        self.pin = ("taskset", "-c", self.cores[0])
        self.textbook: Callable[[], Rates]  # measures it
        os.sched_setaffinity(store.process.pid, self.cores[-1:])

    def engine(self, name: str, **settings: dict) -> Engine:
        return Engine(self.folder / name, redis=self.store.url, redis_prefix=name, **settings)

    def train(self, engine: Engine, channels: str | None) -> None:
        shelf, kept = Shelf(engine.settings.data), self.keep / engine.settings.redis_prefix
        if kept.exists():
            shutil.copytree(kept, shelf.folder)
        else:
            engine.train(channels, progress=True)
            shutil.copytree(shelf.folder, kept)

    @contextmanager
    def serving(self, engine: Engine) -> Iterator[Server]:
        """While it runs, this process keeps off its core."""
        flags, env = ("--redis", self.store.url), {"FYKE_REDIS_PREFIX": engine.settings.redis_prefix}
        Server(engine.settings.data, *flags, env=env).stop()  # compiles whatever is not cached yet
        os.sched_setaffinity(0, self.cores[-1:])
        started = time.perf_counter()
        with Server(engine.settings.data, *flags, "--grpc-port", 0, env=env, prefix=self.pin) as server:
            server.client().recall("someone", K)
            seconds, used = time.perf_counter() - started, cpu_seconds(server.process.pid)
            name = f"{engine.settings.redis_prefix}: start to first answer"
            self.add(name, f"{seconds:.2f} s ({used:.2f} s of CPU)", "< 3 s", seconds < 3)
            yield server
            assert '"error"' not in server.log(), server.log()
        os.sched_setaffinity(0, self.cores)

    def add(self, work: str, measured: str, target: str = "", is_met: bool = False) -> None:
        self.rows.append((work, measured, target and f"{target}: {'met' if is_met else 'MISSED'}"))
        print(f"{work}: {measured}", file=sys.stderr)

    def add_rate(self, work: str, rates: Rates) -> None:
        self.add(work, f"{rates[0]:,.0f}/s ({rates[1]:,.0f} by the clock)")

    def add_ratio(self, work: str, measure: Callable[[], Rates], times: float) -> float:
        """Takes turns with the textbook handler, and reports the round of median ratio. Gives its rate by the clock."""
        rounds = sorted(((measure(), self.textbook()[0]) for _ in range(ROUNDS)), key=lambda r: r[0][0] / r[1])
        (ours, by_clock), theirs = rounds[ROUNDS // 2]
        ratios = [pair[0] / textbook for pair, textbook in rounds]
        measured = f"{ours:,.0f}/s ({by_clock:,.0f} by the clock), {ours / theirs:.1f}x the textbook's {theirs:,.0f}/s"
        self.add(work, f"{measured} ({ratios[0]:.1f}x to {ratios[-1]:.1f}x)", f"{times}x", ours / theirs >= times)
        return by_clock

    def add_latency(self, work: str, server: Server, bodies: list[dict], peak: float) -> None:
        median, p99 = 1000 * np.quantile(load.open_loop(server.url, bodies, peak / 2, SECONDS), [0.5, 0.99])
        measured = f"median {median:.2f} ms, p99 {p99:.2f} ms at {peak / 2:,.0f}/s"
        self.add(f"{work}, at half load", measured, "p99 < 10 ms", p99 < 10)


def rates(pid: int, run: Callable[[int], int], check: Callable[[], None] = lambda: None) -> Rates:
    """`check` runs meanwhile."""
    run(1)
    with ThreadPoolExecutor(1) as pool:
        checking, used = pool.submit(check), cpu_seconds(pid)
        answered = run(SECONDS)
        used = cpu_seconds(pid) - used
        checking.result()
    return answered / used, answered / SECONDS


def http_rates(url: str, pid: int, bodies: list[dict], expected: list[list[str]], share: float = 1) -> Rates:
    """`share` of the expected items must be in the first bodies' answers."""

    def check() -> None:
        with httpx.Client(timeout=60) as client:
            answers = [client.post(f"{url}/v1/recall", json=body).json()["items"] for body in bodies[: len(expected)]]
        common = sum(len({item["id"] for item in got} & {*want}) for got, want in zip(answers, expected, strict=True))
        assert common >= share * sum(map(len, expected)) > 0, f"only {common} of the expected items"

    return rates(pid, lambda seconds: load.saturate(url, bodies, seconds), check)


def grpc_rates(server: Server, bodies: list[dict]) -> Rates:
    messages = [fyke_pb2.RecallRequest(**body).SerializeToString() for body in bodies]
    return rates(server.process.pid, lambda seconds: load.saturate_grpc(server.grpc_address, messages, seconds))


def prepare_users(engine: Engine, plain: redis.Redis) -> list[str]:
    """Users with `CLICKS` clicks each, already shown some of their best items, in Fyke's state and in plain keys."""
    clicks = Log(engine.settings.data).scan().filter(type="click").sort("ts").collect()
    histories = clicks.group_by("user").agg(pl.col("item").unique(maintain_order=True).tail(CLICKS)).sort("user")
    histories = histories.filter(pl.col("item").list.len() == CLICKS).head(ASKING_USERS)
    random, items, now = np.random.default_rng(0), clicks["item"].unique().sort().to_numpy(), time.time()
    events, pipeline, users = [], plain.pipeline(transaction=False), [f"like-{user}" for user in histories["user"]]
    for user, history in zip(users, histories["item"].to_list(), strict=True):
        best = ids(engine.recall(history=history, channels=["itemcf"], k=K))
        seen = [*best[::3], *random.choice(items, EXPOSURES - len(best[::3]))]
        events += [
            {"type": "click", "user": user, "item": item, "ts": now - CLICKS + i} for i, item in enumerate(history)
        ]
        events.append({"type": "exposure", "user": user, "items": seen, "ts": now})
        pipeline.lpush(f"history:{user}", *history).sadd(f"seen:{user}", *seen)
    engine.intake.applier.apply(schema.parse(events, engine.settings.actions))
    pipeline.execute()
    return users


@contextmanager
def textbook(bench: Bench, engine: Engine) -> Iterator[tuple[str, int]]:
    channel, live = engine.recaller.model.channels["itemcf"], engine.recaller.replica.live
    names, options = np.array(live.catalogue.ids)[channel.catalogue_rows(live)], engine.settings.channels.itemcf
    indptr, neighbours, scores = map(channel.part.array, ("indptr", "neighbours", "scores"))
    rows = {
        item: list(zip(names[neighbours[begin:end]].tolist(), scores[begin:end].tolist(), strict=True))
        for item, begin, end in zip(names.tolist(), indptr, indptr[1:], strict=False)
    }
    table, port = bench.folder / "table.json", free_port()
    table.write_text(json.dumps({"rows": rows, "recency": options.recency, "reads": options.reads}))
    command = [*bench.pin, sys.executable, "-m", "benchmarks.textbook_server", table, bench.store.url, port]
    with subprocess.Popen(list(map(str, command))) as process:
        try:
            eventually(lambda: is_listening(port))
            yield f"http://127.0.0.1:{port}", process.pid
        finally:
            process.terminate()


def itemcf(bench: Bench) -> None:
    with bench.engine("itemcf", train={"learn_blend": False}) as engine:
        engine.load(World(items=20_000, users=6000).rows(500_000))
        bench.train(engine, "itemcf")
        users = prepare_users(engine, redis.from_url(bench.store.url))
        bodies = [{"user": user, "k": K, "channels": ["itemcf"]} for user in users]
        expected = list(map(ids, engine.recall_batch(bodies[:CHECKED])))
        assert {len(items) for items in expected} == {K}
        url, pid = bench.enter_context(textbook(bench, engine))
        bench.textbook = partial(http_rates, url, pid, bodies, expected, 0.98)  # Fyke's filter may stop 1% wrongly
        with bench.serving(engine) as server:
            ours = partial(http_rates, server.url, server.process.pid, bodies, expected)
            peak = bench.add_ratio("itemcf: HTTP", ours, 15)
            alone = rates(server.process.pid, lambda seconds: load.saturate(server.url, bodies, seconds, 1))
            bench.add_rate("itemcf: HTTP, one connection", alone)
            bench.add_latency("itemcf: HTTP", server, bodies, peak)
            bench.add_rate("itemcf: gRPC", grpc_rates(server, bodies))


@contextmanager
def live_clicks(engine: Engine, rows: pl.DataFrame) -> Iterator[None]:
    """Changes the trends and co-visits twenty times a second, as a stream worker would."""
    done = threading.Event()

    def apply() -> None:
        for some in rows.iter_slices(LIVE_CLICKS_A_SECOND // 20):
            if done.wait(1 / 20):
                return
            engine.intake.applier.apply(schema.parse(some.to_dicts(), engine.settings.actions))

    with ThreadPoolExecutor(1) as pool:
        applying = pool.submit(apply)
        try:
            yield
        finally:
            done.set()
            applying.result()


def blend(bench: Bench, full: bool) -> None:
    name = ("globo" if GLOBO.exists() else "generated") + ("-full" if full else "")
    with bench.engine(name, channels={} if full else {"two_tower": {"epochs": 1}}) as engine:
        rows = read_log_rows(GLOBO, engine.settings) if GLOBO.exists() else World(20_000, 20_000).rows(SHORT_LOG)
        engine.load(rows.sort("ts").tail(SHORT_LOG) if GLOBO.exists() and not full else rows)
        bench.train(engine, None)
        latest = Log(engine.settings.data).scan().filter(type="click").sort("ts").tail(20_000).collect()
        bodies = [{"user": user, "k": K} for user in latest["user"]]  # so users ask as often as they click
        expected = list(map(ids, engine.recall_batch(bodies[:CHECKED])))
        bench.add(f"{name}: the learned blend", ", ".join(engine.recaller.model.blend.channels))
        upcoming = latest.select("type", "item", "city", user="next-" + pl.col("user"), ts=pl.col("ts").max())
        with bench.serving(engine) as server:
            bench.add_ratio(f"{name}: HTTP", partial(http_rates, server.url, server.process.pid, bodies, expected), 5)
            bench.add_rate(f"{name}: gRPC", grpc_rates(server, bodies))
            with live_clicks(engine, upcoming):
                work = f"{name}: HTTP, {LIVE_CLICKS_A_SECOND} clicks/s arriving"
                busy = partial(rates, server.process.pid, partial(load.saturate, server.url, bodies))
                bench.add_latency(work, server, bodies, bench.add_ratio(work, busy, 5))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keep", type=Path, help="a folder in which to keep the trained bundles between runs")
    parser.add_argument("--full", action="store_true", help="all of Globo, trained with default settings")
    flags = parser.parse_args()
    sys.setswitchinterval(0.0002)  # or the thread that applies clicks would add to the latencies timed in this one
    try:
        program("wrk"), program("taskset")
        with (
            tempfile.TemporaryDirectory() as folder,
            Redis() as store,
            Bench(Path(folder), flags.keep or Path(folder, "kept"), store) as bench,
        ):
            itemcf(bench)
            blend(bench, flags.full)
    except NotInstalled as error:
        print(f"Skipped serving: {error}")
        return
    print_table((f"top {K}", "measured", "target"), bench.rows)


if __name__ == "__main__":
    main()
