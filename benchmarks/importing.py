"""Bulk import, state included: `python -m benchmarks.importing [EVENTS_FILE]`.

Each row is one `Engine.import_files` into an empty store, in a process of its own, until a recall can be answered. CPU
seconds count every thread, and Redis's own. Compiling is not timed. A row counts only if the log holds every event and
sampled users' histories match the file.
"""

import multiprocessing
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import polars as pl
import redis

from fyke.cli.tables import print_table
from fyke.demo.world import World
from fyke.engine import Engine
from fyke_core.log import Log
from fyke_core.settings import Settings
from fyke_offline.importing import read_log_rows
from tests.services import NotInstalled, Redis

TARGET = 300_000  # events a second
GLOBO = Path(__file__).resolve().parents[2] / "shared" / "data" / "globo" / "events.parquet"
CHECKED_USERS = 300


def measure(file: Path, redis_url: str | None) -> tuple[int, float, float, float]:
    """Events, seconds, CPU seconds and peak GB."""

    def cpu_seconds() -> float:
        used = redis.from_url(redis_url).info("cpu") if redis_url else {}
        return time.process_time() + used.get("used_cpu_user", 0) + used.get("used_cpu_sys", 0)

    with tempfile.TemporaryDirectory() as folder:
        with Engine(settings=Settings(data=f"{folder}/warm")) as engine:
            engine.load(World().rows(5000), later=1_000_000)
            engine.recall("u1")
        with Engine(settings=Settings(data=f"{folder}/timed", redis=redis_url)) as engine:
            started, used = time.perf_counter(), cpu_seconds()
            [report] = engine.import_files(file)
            answer = engine.recall("someone new", 20)
            seconds, used = time.perf_counter() - started, cpu_seconds() - used
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2 ** (30 if sys.platform == "darwin" else 20)
            assert len(answer.items) == 20 and not report.bad
            check(engine, read_log_rows(file, engine.settings).unique())
    return report.loaded, seconds, used, peak


def check(engine: Engine, rows: pl.DataFrame) -> None:
    assert Log(engine.settings.data).scan().select(pl.len()).collect().item() == len(rows)
    actions = rows.filter(pl.col("type").is_in(list(engine.settings.actions)))
    users = actions["user"].unique().sort().sample(CHECKED_USERS, seed=0, with_replacement=True)
    for (user,), own in actions.filter(pl.col("user").is_in(users.implode())).group_by("user"):
        held = [entry.item for entry in engine.user(user).history]
        if len(own) <= engine.settings.last_n:
            assert set(held) == set(own["item"]), f"the history of {user} differs from the file"
        assert held[-1] in own.filter(pl.col("ts") == pl.max("ts"))["item"]


def generated(folder: str) -> Path:
    path = Path(folder) / "generated.csv"
    rows = pl.concat(World(items=100_000, users=100_000).history(2_000_000, exposures=0))
    rows.select("user", "item", "type", ts=pl.col("ts") // 1_000_000).write_csv(path)
    return path


def main() -> None:
    table = []

    def run(name: str, file: Path, redis_url: str | None) -> None:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            events, seconds, used, peak = pool.submit(measure, file, redis_url).result()
        rates = f"{events / seconds:,.0f}", f"{events / used:,.0f}", "met" if events / used >= TARGET else "missed"
        table.append((name, "Redis" if redis_url else "SQLite", f"{events:,}", *rates, f"{peak:.1f}"))

    with tempfile.TemporaryDirectory() as folder:
        files = {name: Path(name) for name in sys.argv[1:]}
        files = files or {"generated, CSV": generated(folder)} | ({"Globo, Parquet": GLOBO} if GLOBO.exists() else {})
        for name, file in files.items():
            run(name, file, None)
            try:
                with Redis() as server:
                    run(name, file, server.url)
            except NotInstalled as error:
                print(f"Skipped Redis: {error}")
    print_table(("data", "store", "events", "a second", "a CPU second", f"target {TARGET:,}", "peak GB"), table)


if __name__ == "__main__":
    main()
