"""Recall on the public data sets, with default settings, by each set's published protocol.

python -m benchmarks.quality [SET...] [--channels A,B|all] [--sample N]
"""

import argparse
from pathlib import Path

import polars as pl

from fyke.cli.tables import print_table
from fyke.evaluation import evaluate
from fyke.evaluation.report import summary, table
from fyke_core.settings import Settings
from fyke_core.times import nanoseconds
from fyke_offline.importing import read_log_rows

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
SETS = ("beauty", "sports", "gowalla", "globo", "ebnerd", "movielens-100k", "foursquare")


def measure(name, channels, sample):
    folder = DATA / name
    settings = Settings(repeats=name == "foursquare")  # most check-ins are revisits
    files = [path for path in sorted(folder.glob("*.parquet")) if path.stem != "test"]
    log = pl.concat(read_log_rows([str(path)], settings) for path in files).lazy()
    protocol = {}
    if name == "gowalla":
        protocol = {"test": read_log_rows([str(folder / "test.parquet")], settings)}
    elif name == "globo":
        protocol = {"replay": True, "start": nanoseconds("2017-10-10T00:00Z")}
    elif name == "ebnerd":
        protocol = {"replay": True}
    report = evaluate(log, settings, channels, sample=sample, shown=True, **protocol)
    print(f"\n{name}. {summary(report)}")
    print_table(*table(report))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", default=SETS, metavar="SET", help=", ".join(SETS))
    parser.add_argument("--channels")
    parser.add_argument("--sample", type=int)
    arguments = parser.parse_args()
    for name in arguments.sets:
        if (DATA / name).is_dir():
            measure(name, arguments.channels, arguments.sample)
        else:
            print(f"Skipped {name}: there is no {DATA / name}")


if __name__ == "__main__":
    main()
