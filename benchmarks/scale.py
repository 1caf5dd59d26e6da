"""A million generated items and users and 20 million events, beside a tenth of each, through the commands.

python -m benchmarks.scale [tenth] [full] [--keep DIR] [--steps import train serve]

Settings are the defaults. With `--keep`, a later `--steps serve` times the same folders again.
"""

import argparse
import json
import multiprocessing
import random
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.commands import timed
from benchmarks.load import open_loop
from fyke.cli.tables import print_table
from fyke.demo.world import World
from fyke_core.shelf import Shelf
from tests.processes import cpu_seconds
from tests.serving.server import Server, ids

SIZES = {"tenth": 100_000, "full": 1_000_000}  # items, and as many users
EVENTS_PER_ITEM = 20
RATE, SECONDS = 200, 20  # of recalls
MAX_GIGABYTES, MAX_GROWTH, MAX_LATENCY_GROWTH = 12, 13, 2


def write_files(size, folder):
    world = World(items=size, users=size)
    catalogue = world.catalogue()
    for kind in ("item", "user", "follow"):
        rows = catalogue.filter(type=kind)
        fields = rows["rest"].str.json_decode().struct.unnest()
        if kind == "item":
            fields = fields.unnest("features")
        names = {"item": ("item", "city"), "user": ("user", "city"), "follow": ("type", "user")}[kind]
        rows.select("ts", *names).hstack(fields).write_parquet(folder / f"{kind}s.parquet")
    for piece, rows in enumerate(world.history(size * EVENTS_PER_ITEM)):
        rows.select("ts", "type", "user", "item", "items").write_parquet(folder / f"events-{piece:02}.parquet")


def figures_of(step, cost):
    return {f"{step}, s": cost.seconds, f"{step}, CPU s": cost.cpu_seconds, f"{step}, peak GB": cost.gigabytes}


def megabytes(*paths):
    return sum(file.stat().st_size for path in paths for file in [path, *path.rglob("*")] if file.is_file()) / 1e6


def run_import(size, data):
    assert not data.exists(), f"{data} is there already"
    with tempfile.TemporaryDirectory(dir=data.parent) as files:
        # A process of its own, since a command inherits the peak memory of the process that starts it.
        writer = multiprocessing.get_context("spawn").Process(target=write_files, args=(size, Path(files)))
        writer.start()
        writer.join()
        assert writer.exitcode == 0
        cost = timed("import", files, "--data", data)
    assert not (data / "rejected").exists()
    return figures_of("import", cost) | {"state on disk, MB": megabytes(*data.glob("*.sqlite*"))}


def run_train(size, data):
    shelf = Shelf(data)
    assert shelf.current() is None, "a second training would carry on from the first"
    figures = figures_of("train", timed("train", "--data", data))
    bundle = shelf.folder / shelf.current()
    parts = {f"bundle's {part.name}, MB": megabytes(part) for part in sorted(bundle.iterdir()) if part.is_dir()}
    return figures | {"log on disk, MB": megabytes(data / "log"), "bundle, MB": megabytes(bundle)} | parts


def run_serve(size, data):
    draws, started = random.Random(0), time.perf_counter()
    bodies = [{"user": f"u{draws.randrange(size)}", "k": 100} for _ in range(2 * RATE * SECONDS)]
    with Server(data) as server, server.client() as client:
        first, pid = client.recall(**bodies[0]), server.process.pid
        start = {"start to first answer, s": time.perf_counter() - started, "start, CPU s": cpu_seconds(pid)}
        assert first.model and len(set(ids(first))) == 100
        open_loop(server.url, bodies[RATE * SECONDS :], RATE, SECONDS)  # warms up on other users
        before = cpu_seconds(pid)
        latencies = np.array(open_loop(server.url, bodies, RATE, SECONDS)) * 1000
        busy = (cpu_seconds(pid) - before) * 1000 / len(latencies)
        client.ingest({"type": "click", "user": bodies[0]["user"], "item": ids(first)[0]})
        assert ids(first)[0] not in ids(client.recall(**bodies[0]))
        status = dict(line.split(":") for line in Path(f"/proc/{pid}/status").read_text().splitlines())
    memory = {"serve, peak GB": "VmHWM", "worker's own GB": "RssAnon", "worker's mapped GB": "RssFile"}
    return {
        **start,
        **{f"recall p{rank}, ms": np.percentile(latencies, rank) for rank in (50, 99)},
        "recall, CPU ms": busy,
        **{name: int(status[key].split()[0]) * 1024 / 1e9 for name, key in memory.items()},
    }


STEPS = {"import": run_import, "train": run_train, "serve": run_serve}


def measure(name, folder, steps):
    """The figures of these steps, and those that earlier runs left in the folder."""
    kept = folder / f"{name}.json"
    figures = json.loads(kept.read_text()) if kept.exists() else {}
    for step in steps:
        figures |= STEPS[step](SIZES[name], folder / name)
        kept.write_text(json.dumps(figures, indent=1))
    return figures


def verdict(figure, tenth, full):
    if figure.endswith("MB"):
        return ""
    most = MAX_LATENCY_GROWTH if figure.startswith("recall") else MAX_GROWTH
    is_met = full <= most * tenth and (full <= MAX_GIGABYTES or not figure.endswith("GB"))
    return "met" if is_met else "MISSED"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sizes", nargs="*", default=list(SIZES))
    parser.add_argument("--keep", type=Path, help="a folder in which to leave the data and the figures")
    parser.add_argument("--steps", nargs="*", choices=STEPS, default=list(STEPS))
    flags = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = (flags.keep or Path(scratch)).absolute()
        folder.mkdir(exist_ok=True)
        figures = {name: measure(name, folder, flags.steps) for name in flags.sizes}
    rows = []
    for figure in dict.fromkeys(figure for some in figures.values() for figure in some):
        tenth, full = (figures.get(name, {}).get(figure) for name in SIZES)
        growth = [f"{full / tenth:.1f}x", verdict(figure, tenth, full)] if tenth and full else []
        rows.append([figure, *(f"{value:,.2f}" if value else "" for value in (tenth, full)), *growth])
    print_table(("", *SIZES, "growth", "target"), rows)
    sys.exit(any("MISSED" in row for row in rows))


if __name__ == "__main__":
    main()
