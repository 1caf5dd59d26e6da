"""The commands, each a process from start to end: `python -m benchmarks.commands [small] [large]`.

Data is generated, and settings are the defaults. The exported lists are compared with the engine's own answers.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import polars as pl

from fyke import Engine
from fyke.cli.tables import print_table
from fyke.demo.world import World
from tests.serving.server import ids

SIZES = {"small": (1000, 30_000), "large": (20_000, 500_000)}  # items and as many users; clicks
CHANNELS, K, CHECKED_USERS = "itemcf,item2vec", 100, 50


class Cost(NamedTuple):
    seconds: float
    gigabytes: float  # at the peak
    cpu_seconds: float = 0


def timed(*arguments):
    started = time.perf_counter()
    process = subprocess.Popen([sys.executable, "-m", "fyke", *map(str, arguments)], stdout=sys.stderr)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return Cost(time.perf_counter() - started, usage.ru_maxrss * 1024 / 1e9, usage.ru_utime + usage.ru_stime)


def check_export(data, file):
    lists = pl.read_parquet(file).sort("rank").group_by("user").agg("item").sort("user")
    with Engine(data) as engine:
        for user, items in lists.sample(CHECKED_USERS, seed=0).iter_rows():
            assert len(items) == K and set(items) == set(ids(engine.recall(user, K))), user


def seconds_of_commands(items, clicks):
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        rows = pl.concat(World(items=items, users=items, seed=11).history(clicks, exposures=0))
        rows.select("user", "item", "type", ts=pl.col("ts") // 1_000_000).write_csv(folder / "clicks.csv")
        exports = ("recommendations", "neighbours")
        commands = {
            "import": [folder / "clicks.csv"],
            "train": ["--channels", CHANNELS],
            "evaluate": ["--channels", CHANNELS],
            "recall": [rows["user"][0]],
            "status": [],
            "models": [],
            **{f"export {what}": [folder / f"{what}.parquet", "-k", K] for what in exports},
            "export vectors": [folder / "vectors.parquet"],
            "backup": [folder / "backup"],
            "compact": [],
            "rebuild": [],
        }
        seconds = {}
        for name, arguments in commands.items():
            seconds[name] = timed(*name.split(), *arguments, "--data", folder / "data").seconds
            if name == "export recommendations":
                check_export(folder / "data", arguments[0])
        return seconds


def main():
    seconds_of_commands(*SIZES["small"])  # compiles whatever is not cached yet
    columns = {name: seconds_of_commands(*SIZES[name]) for name in sys.argv[1:] or SIZES}
    commands = next(iter(columns.values()))
    rows = [(command, *(f"{seconds[command]:.1f}" for seconds in columns.values())) for command in commands]
    print_table(("seconds", *("{:,} items, {:,} clicks".format(*SIZES[name]) for name in columns)), rows)


if __name__ == "__main__":
    main()
