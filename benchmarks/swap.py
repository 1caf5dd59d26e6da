"""The slowest recall while bundles are swapped under open-loop load: `python -m benchmarks.swap [DATA]`.

It generates a million items, with two clicks for each, and trains ItemCF and one epoch of the two-tower model, unless
DATA names a folder that `benchmarks.scale` kept. The bundle is copied, and the pointer moves between the two.
"""

import random
import shutil
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor

import msgspec
import numpy as np

from benchmarks.load import open_loop
from fyke import Engine
from fyke.cli.tables import print_table
from fyke.demo.world import World
from fyke_core.shelf import Shelf
from tests.serving.server import Server, eventually

RATE, SWAPS, SECONDS_EACH, USERS = 300, 4, 5, 100_000
ITEMS = 1_000_000


def generate(data):
    world = World(items=ITEMS, users=USERS)
    with Engine(data, train={"learn_blend": False}, channels={"two_tower": {"epochs": 1}}) as engine:
        engine.load(world.rows(2 * ITEMS))
        engine.train("itemcf,two_tower", progress=True)


def copy_of(shelf, version):
    manifest = msgspec.structs.replace(shelf.manifest(version), version=shelf.new_version())
    with shelf.workshop() as folder:
        shutil.copytree(shelf.folder / version, folder / "copy")
        shelf.publish(folder / "copy", manifest)
    return manifest.version


def keep_swapping(shelf, server, versions):
    for version in versions:
        swaps = server.log().count("serving bundle")
        time.sleep(1)
        shelf.point_to(version)
        eventually(lambda swaps=swaps: server.log().count("serving bundle") > swaps)


def measure(data):
    shelf, draws, seconds, rows = Shelf(data), random.Random(0), SWAPS * SECONDS_EACH, []
    first = shelf.current()
    second = copy_of(shelf, first)
    bodies = [{"user": f"u{draws.randrange(USERS)}", "k": 100} for _ in range(RATE * seconds)]
    with Server(data) as server, ThreadPoolExecutor(1) as pool:
        open_loop(server.url, bodies, RATE, 10)
        for name, versions in (("none", []), (str(SWAPS), [first, second] * (SWAPS // 2))):
            swapping = pool.submit(keep_swapping, shelf, server, versions)
            latencies = open_loop(server.url, bodies, RATE, seconds)
            assert swapping.done(), "the swaps outlasted the load"
            swapping.result()
            rows.append((name, *(f"{value * 1000:.1f}" for value in np.percentile(latencies, (50, 99, 100)))))
        assert server.client().recall("u1").model == second
    shelf.point_to(first)
    shutil.rmtree(shelf.folder / second)
    print_table(("swaps", "median, ms", "p99, ms", "slowest, ms (target 50)"), rows)


def main():
    if sys.argv[1:]:
        measure(sys.argv[1])
        return
    with tempfile.TemporaryDirectory() as data:
        generate(data)
        measure(data)


if __name__ == "__main__":
    main()
