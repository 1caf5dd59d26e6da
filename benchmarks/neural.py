"""Quality of the torch channels on the public data sets, through the serving code.

python -m benchmarks.neural [beauty] [sports] [gowalla] [ablations] [others] [--sample USERS]
"""

import argparse
import tempfile
import time
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from fyke import Engine
from fyke.evaluation import splits
from fyke.evaluation.bench import POPULARITY, Bench
from fyke_core.settings import Settings
from fyke_offline.dataset import load_dataset
from fyke_offline.importing import read_log_rows

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
EXHAUSTIVE = {"beam": 1 << 14, "scored_share": 1, "max_scored": 1 << 30}

Run = tuple[str, str, dict[str, Any]]  # data set, channel, its settings
SUITES: dict[str, list[Run]] = {
    "beauty": [("beauty", "two_tower", {})],
    "sports": [("sports", "two_tower", {})],
    "gowalla": [("gowalla", "two_tower", {})],
    "ablations": [("beauty", "two_tower", {"log_p": False}), ("beauty", "two_tower", {"self_supervision": 0.1})],
    "others": [("beauty", channel, {}) for channel in ("mf", "youtube_dnn", "deep_retrieval")],
}


@cache
def split_of(name: str) -> splits.Split:
    settings = Settings()

    def rows(*files: str) -> Any:
        return read_log_rows([str(DATA / name / f"{file}.parquet") for file in files], settings)

    if name == "gowalla":
        return splits.given_test(load_dataset(rows("train").lazy(), settings), settings, rows("test"))
    return splits.leave_last_out(load_dataset(rows("events", "items").lazy(), settings))


def settings_for(folder: str, channel: str, options: dict[str, Any]) -> Settings:
    """With no blend to fit, the channel is trained once, on the whole training split."""
    return msgspec.convert({"data": folder, "channels": {channel: options}, "train": {"learn_blend": False}}, Settings)


def measure(name: str, channel: str, options: dict[str, Any], sample: int | None) -> None:
    split, label = split_of(name), " ".join([channel, *(f"{key}={value}" for key, value in options.items())])
    cases = [split.cases[i] for i in np.random.default_rng(0).permutation(len(split.cases))[:sample]]
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(split, settings_for(folder, channel, options), (10, 20))
        with bench.engine as engine:
            engine.load(split.train)
            started = time.process_time()
            engine.train([channel])
            seconds = time.process_time() - started
            engines = {label: engine}
            if channel == "deep_retrieval":
                settings = settings_for(folder, channel, EXHAUSTIVE)
                engines["its reranker on every item"] = Engine(
                    settings=settings, clock=engine.clock, store=engine.store
                )
            for row, asked in engines.items():
                for case in cases:
                    bench.measure(row, case, asked, channel)
            bench.measure_popularity(cases)
            size = engine.recaller.replica.live.catalogue.size
    for row in (*engines, POPULARITY):
        scores = bench.meters[row].scores(size, None)
        print(
            f"{name:8} {row:32} HR@10 {scores.hit_rate[10]:.4f}  Recall@20 {scores.recall[20]:.4f}  "
            f"NDCG@20 {scores.ndcg[20]:.4f}  long tail@20 {scores.long_tail_recall[20]:.4f}  "
            f"coverage {scores.coverage:.2f}" + (f"  trained in {seconds:.0f} CPU s" if row == label else ""),
            flush=True,
        )


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", metavar="|".join(SUITES), help="all by default")
    parser.add_argument("--sample", type=int, help="score only this many users")
    chosen = parser.parse_args(arguments)
    if unknown := set(chosen.suites) - set(SUITES):
        parser.error(f"no suite is named {', '.join(unknown)}")
    if not DATA.is_dir():
        print(f"Skipped: there is no {DATA}.")
        return
    for suite in chosen.suites or SUITES:
        for run in SUITES[suite]:
            measure(*run, chosen.sample)


if __name__ == "__main__":
    main()
