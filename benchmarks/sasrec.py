"""Time to reach SASRec's published HR@10 on Beauty: `python -m benchmarks.sasrec [--patience TIMES]`.

Both sides learn from the same clicks, without item features, on one thread, and are scored on all users after each
epoch. Times are CPU seconds, and leave out scoring, imports and compiling. Fyke's is a whole `Engine.train`, from
reading the log to publishing an index, with default settings but for the number of epochs.

The peer is RecTools 0.19. It asks for NumPy 1 but trains with NumPy 2, so keep it in a folder on the `PYTHONPATH`:

    pip install --no-deps --ignore-requires-python --target DIR rectools==0.19.0 pytorch-lightning==2.5.2 'pandas<3' \\
        'typeguard<5' implicit torchmetrics lightning-utilities threadpoolctl tqdm pytz python-dateutil six attrs
"""

import argparse
import itertools
import logging
import sys
import tempfile
import time
import warnings
from collections.abc import Iterator
from importlib.util import find_spec
from typing import Any, NamedTuple

import numba
import polars as pl
import torch

from benchmarks.neural import DATA, settings_for
from fyke.cli.tables import print_table
from fyke.evaluation.bench import Bench
from fyke.evaluation.splits import Split, leave_last_out
from fyke_core.options.neural import TwoTowerOptions
from fyke_core.settings import Settings
from fyke_offline.dataset import load_dataset
from fyke_offline.importing import read_log_rows

BEAUTY = DATA / "beauty" / "events.parquet"
K, PUBLISHED = 10, 0.0605  # Zhou et al. 2020 (S3-Rec)
TARGET = 3
# What RecTools' authors use on Beauty (github.com/blondered/transformer_benchmark).
AUTHORS = {
    "n_blocks": 1,
    "n_heads": 1,
    "n_factors": 256,
    "session_max_len": 50,
    "dropout_rate": 0.2,
    "loss": "sampled_softmax",
    "n_negatives": 256,
}
PEERS = {  # on a CPU the authors' settings spend most of their work on padding, so a leaner model runs too
    "cut down for one core": AUTHORS | {"n_factors": 64, "session_max_len": 10, "n_negatives": 64, "lr": 0.01},
    "published settings": AUTHORS,
}


class Point(NamedTuple):
    epochs: float
    seconds: float
    hit_rate: float


def two_tower(split: Split, epochs: int) -> Point:
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(split, settings_for(folder, "two_tower", {"epochs": epochs}), [K])
        with bench.engine as engine:
            engine.load(split.train)
            started = time.process_time()
            engine.train("two_tower")
            seconds = time.process_time() - started
            hits = sum(bench.measure("two_tower", case, channel="two_tower") for case in split.cases)
    return Point(epochs, seconds, hits / len(split.cases))


def sasrec(split: Split, settings: dict[str, Any], allowed: float) -> Iterator[Point]:
    """A point for each epoch, until it has trained for `allowed` seconds."""
    from pytorch_lightning import Trainer, seed_everything
    from pytorch_lightning.callbacks import LambdaCallback
    from rectools.dataset import Dataset
    from rectools.models import SASRecModel

    def dataset(rows: pl.DataFrame) -> Dataset:
        import pandas as pd

        columns = rows.select(user_id="user", item_id="item", datetime="ts", weight=1.0)
        return Dataset.construct(pd.DataFrame(columns.to_dict(as_series=False)))

    def stop_when_due(trainer: Trainer, *_: object) -> None:
        trainer.should_stop = seconds + time.process_time() - started > allowed

    logging.getLogger("pytorch_lightning").setLevel(logging.ERROR)
    seed_everything(0, verbose=False)
    clicks, wanted = split.train.select("user", "item", "ts"), {case.user: case.wanted[0] for case in split.cases}
    told = pl.DataFrame({"user": list(wanted), "item": [case.history[0] for case in split.cases]})
    trained, known = dataset(clicks), dataset(pl.concat([clicks, told.with_columns(ts=clicks["ts"].max() + 10**9)]))
    quiet = dict.fromkeys(("logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary"), False)
    trainer = Trainer(accelerator="cpu", callbacks=[LambdaCallback(on_train_batch_end=stop_when_due)], **quiet)
    model, seconds = SASRecModel(**settings, get_trainer_func=lambda: trainer, recommend_torch_device="cpu"), 0.0
    while seconds < allowed:
        started = time.process_time()
        model.fit_partial(trained, min_epochs=0, max_epochs=1)
        seconds += time.process_time() - started
        lists = model.recommend(list(wanted), known, K, filter_viewed=True)
        hits = (lists["user_id"].map(wanted) == lists["item_id"]).sum()
        yield Point(model.fit_trainer.global_step / model.fit_trainer.num_training_batches, seconds, hits / len(wanted))


def first_reaching(name: str, points: Iterator[Point]) -> Point:
    """Or the last point, if none reaches the published figure."""
    for point in points:
        print(f"{name}: {', '.join(_cells(point))}", file=sys.stderr)
        if point.hit_rate >= PUBLISHED:
            break
    return point


def _cells(point: Point) -> tuple[str, str, str]:
    return f"{point.epochs:.3g}", f"{point.seconds:.1f} s", f"{point.hit_rate:.4f}"


def verdict(ours: Point, theirs: Point) -> str:
    ratio = theirs.seconds / ours.seconds
    measured = f"{ratio:.1f}x" if theirs.hit_rate >= PUBLISHED else f"not reached by then, so over {ratio:.1f}x"
    return f"{measured}; {TARGET}x: {'met' if ours.hit_rate >= PUBLISHED and ratio >= TARGET else 'MISSED'}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--patience", type=float, default=15, help="stop the peer at this many times Fyke's time")
    patience = parser.parse_args().patience
    if patience < TARGET:
        parser.error(f"--patience must be at least the target, {TARGET}")
    if not BEAUTY.exists() or not find_spec("rectools"):
        print(f"Skipped SASRec: it needs {BEAUTY}, and RecTools (see --help)")
        return
    torch.set_num_threads(1)
    numba.set_num_threads(1)
    split = leave_last_out(load_dataset(read_log_rows(BEAUTY, Settings()).lazy(), Settings()))
    two_tower(Split(split.protocol, split.train, split.cases[:1]), 1)  # imports and compiles
    ours = first_reaching("Fyke", map(two_tower, itertools.repeat(split), range(1, TwoTowerOptions().epochs + 1)))
    rows = [("Fyke's two_tower", *_cells(ours), "")]
    for name, settings in PEERS.items():
        with warnings.catch_warnings(action="ignore"):  # its advice on data loaders, and on items that it hasn't seen
            theirs = first_reaching(name, sasrec(split, settings, patience * ours.seconds))
        rows.append((f"RecTools' SASRec, {name}", *_cells(theirs), verdict(ours, theirs)))
    print_table((f"to HR@{K} {PUBLISHED}", "epochs", "CPU time", f"HR@{K}", "Fyke's speed-up"), rows)


if __name__ == "__main__":
    main()
