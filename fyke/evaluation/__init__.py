"""Measures each channel and the blend on held-out events, in a scratch engine, through the serving code."""

import tempfile
from collections.abc import Sequence

import msgspec
import numpy as np
import polars as pl
from msgspec.structs import replace

from fyke.evaluation import splits
from fyke.evaluation.bench import BLEND, Bench
from fyke.evaluation.metrics import Scores
from fyke.evaluation.replay import Hour
from fyke.evaluation.replay import replay as replay_events
from fyke.training import channel_names
from fyke_core.api import MAX_K
from fyke_core.errors import BadInput
from fyke_core.settings import Settings
from fyke_offline.dataset import load_dataset
from fyke_offline.needs import lacking
from fyke_offline.progress import Progress
from fyke_serving.channels import CHANNELS


class Report(msgspec.Struct):
    protocol: str
    train_events: int
    cases: int  # users, or in a replay, actions
    ks: list[int]
    scores: dict[str, Scores]  # by channel, with "blend" and the baselines
    blend: list[str]  # its channels
    skipped: dict[str, str]
    hours: list[Hour]  # of a replay


def evaluate(
    log: pl.LazyFrame,
    settings: Settings,
    channels: str | Sequence[str] | None = None,
    *,
    test: pl.DataFrame | None = None,
    by_time: bool = False,
    start: int | None = None,
    replay: bool = False,
    ks: Sequence[int] = (10, 20),
    sample: int | None = None,
    shown: bool = False,
) -> Report:
    """Leave-last-out, unless `test` rows are given or the split is `by_time` (at `start`, in nanoseconds)."""
    if not ks or not all(1 <= k <= MAX_K for k in ks):
        raise BadInput(f"each k must be from 1 to {MAX_K}")
    names, progress, ks = channel_names(channels, settings), Progress(shown), sorted(set(ks))
    split, skipped = _split(log, settings, test, by_time or replay or start is not None, start)
    if channels is None:
        names += tuple(name for name, entry in CHANNELS.items() if not entry.trained)
    with tempfile.TemporaryDirectory(prefix="fyke-evaluate-") as folder:
        bench = Bench(split, _scratch_settings(settings, folder, split), ks)
        with bench.engine as engine:
            with progress.task("loading"):
                engine.load(split.train)
            trained = engine.train(channels, progress=shown)
            model, skipped = engine.models.refresh(), {**skipped, **trained.skipped}
            measured = [name for name in names if name in model.channels and name not in skipped]
            with progress.task("scoring") as report:
                hours = replay_events(bench, split, measured, sample, report) if replay else []
                cases = [] if replay else _sampled(split.cases, sample)
                for done, case in enumerate(cases):
                    for name in measured:
                        bench.measure(name, case, channel=name)
                    bench.measure(BLEND, case)
                    report(done / len(cases))
                bench.measure_popularity(cases)
            size, seconds = engine.recaller.replica.live.catalogue.size, trained.seconds
    seconds = {**seconds, BLEND: sum(seconds.values())}
    return Report(
        protocol="replay" if replay else split.protocol,
        train_events=len(split.train),
        cases=len(cases) + sum(hour.actions for hour in hours),
        ks=list(ks),
        scores={name: meter.scores(size, seconds.get(name)) for name, meter in bench.meters.items()},
        blend=list(model.blend.channels),
        skipped={name: reason for name, reason in skipped.items() if name in names},
        hours=hours,
    )


def _split(
    log: pl.LazyFrame, settings: Settings, test: pl.DataFrame | None, by_time: bool, start: int | None
) -> tuple[splits.Split, dict[str, str]]:
    """The split, and the channels that lack their data."""
    if test is not None and by_time:
        raise BadInput("a test file can't be combined with a split in time or a replay")
    # Guests are merged and deletions made by now; and all of a user's items count when finding the last.
    whole = replace(settings, train=replace(settings.train, max_history=2**31))
    data = load_dataset(log.collect().lazy(), whole)
    if len(data.items) == 0:
        raise BadInput("there are no clicks or other actions to evaluate on; import some, or name their files")
    if test is not None:
        split = splits.given_test(data, settings, test)
    else:
        split = splits.split_in_time(data, settings, start) if by_time else splits.leave_last_out(data)
    splits.check_usable(split, settings)
    return split, lacking(data)


def _scratch_settings(settings: Settings, folder: str, split: splits.Split) -> Settings:
    """Exposures don't filter here, since each logged click follows its item's exposure."""
    holdout = "users" if split.protocol == "leave-last-out" else settings.train.holdout
    train = replace(settings.train, holdout=holdout)
    return replace(settings, data=folder, kafka=None, redis=None, exposure_days=0, train=train)


def _sampled(cases: list[splits.Case], sample: int | None) -> list[splits.Case]:
    return [cases[i] for i in np.random.default_rng(0).permutation(len(cases))[:sample]]
