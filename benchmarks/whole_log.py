"""All of Globo imported, trained and served by the commands, with default settings, in both modes.

python -m benchmarks.whole_log [embedded] [cluster] [--keep DIR]
"""

import argparse
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import polars as pl

from benchmarks.commands import Cost, timed
from benchmarks.importing import GLOBO
from fyke.cli.tables import print_table
from tests.cluster import Cluster
from tests.services import Kafka, Redis
from tests.serving.server import Server, eventually, ids


def peak_gigabytes(*processes):
    lines = [line for process in processes for line in Path(f"/proc/{process.pid}/status").read_text().splitlines()]
    return sum(int(line.split()[1]) for line in lines if line.startswith("VmHWM")) * 1024 / 1e9


def check_answers(server):
    last = pl.read_parquet(GLOBO).tail(1)["user"].item()
    with server.client() as client:
        first = client.recall(last, 100)
        assert first.model and len(set(ids(first))) == 100
        client.ingest({"type": "click", "user": last, "item": ids(first)[0]})
        eventually(lambda: ids(first)[0] not in ids(client.recall(last, 100)))


def run(mode, folder):
    with ExitStack() as stack:
        data, flags, servers = folder / "data", [], []
        if mode == "cluster":
            kafka, redis = stack.enter_context(Kafka()), stack.enter_context(Redis())
            cluster = stack.enter_context(Cluster(folder, kafka.address, redis.url))
            flags, servers = ["--config", cluster.config], [kafka.process, redis.process]
        steps = [timed("import", GLOBO, "--data", data, *flags), timed("train", "--data", data, *flags)]
        started, workers = time.perf_counter(), [cluster.start_worker()] if servers else []
        server = stack.enter_context(Server(data, *flags))
        check_answers(server)
        steps.append(Cost(time.perf_counter() - started, peak_gigabytes(server.process, *workers)))
        cells = [f"{step.seconds:.0f} s, {step.gigabytes:.1f} GB" for step in steps]
        return mode, *cells, f"{peak_gigabytes(*servers):.1f} GB", f"{sum(step.seconds for step in steps):.0f} s"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("modes", nargs="*", default=["embedded", "cluster"])
    parser.add_argument("--keep", type=Path, help="a new folder in which to leave the data")
    flags = parser.parse_args()
    if not GLOBO.exists():
        print(f"Skipped: there is no {GLOBO}")
        return
    with tempfile.TemporaryDirectory() as scratch:
        folder = (flags.keep or Path(scratch)).absolute()
        folder.mkdir(exist_ok=True)
        rows = [run(mode, folder / mode) for mode in flags.modes]
    print_table(("mode", "import", "train", "serve until a click shows", "Kafka and Redis", "in all"), rows)


if __name__ == "__main__":
    main()
