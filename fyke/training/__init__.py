"""From the log to a published bundle.

Channels are first built without the latest events. Those events are replayed to fit the blend and to judge the
result. Then the channels take them in too, the costly ones by carrying on from the first build.
"""

import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from fyke_core.bundle import FORMAT, Bundle, Manifest, Part, PartWriter
from fyke_core.errors import Damaged
from fyke_core.ids import key_of
from fyke_core.log import Log
from fyke_core.settings import Settings
from fyke_core.shelf import Shelf
from fyke_offline.build import Start, Workshop, carried
from fyke_offline.cluster import open_pool
from fyke_offline.dataset import Dataset, load_dataset
from fyke_offline.holdout import Holdout, hold_out
from fyke_offline.needs import lacking
from fyke_offline.parallel import Pool
from fyke_offline.progress import Progress
from fyke_serving.channels import CHANNELS
from fyke_serving.model import Model, check_known, load_plugin

SIMILAR_SIZE = 1.5
BACKFILL = 1.02  # once the events from before a build outgrow it by this factor, nothing carries on from it


@dataclass(frozen=True)
class Trained:
    version: str | None  # None if nothing was published
    message: str
    seconds: dict[str, float]  # that each channel, and the blend, took to build
    skipped: dict[str, str]  # channel to why
    blend: tuple[str, ...] = ()  # the channels of the learned blend, if there is one
    refused: bool = False  # for scoring far below the serving bundle


@dataclass(frozen=True)
class _Trial:
    parts: dict[str, Part]
    blend: Part | None = None
    recall: float | None = None
    rival_recall: float | None = None
    requests: int = 0


def channel_names(channels: str | Sequence[str] | None, settings: Settings) -> tuple[str, ...]:
    """Names, "a,b" or "all" as a tuple of known names. None stands for the settings' choice."""
    for module in settings.plugins:
        load_plugin(module)
    listed = channels.split(",") if isinstance(channels, str) else channels or settings.train.channels
    names = tuple(dict.fromkeys(name.strip() for name in listed))
    if names == ("all",):
        return tuple(CHANNELS)
    check_known(names)
    return names


def train(
    settings: Settings,
    channels: str | Sequence[str] | None = None,
    shown: bool = False,
    force: bool = False,
    reuse: Collection[str] = (),
) -> Trained:
    """`reuse` names the channels to take from the serving bundle as they are."""
    names, progress = channel_names(channels, settings), Progress(shown)
    shelf, log = Shelf(settings.data), Log(settings.data)
    with open_pool(settings.train) as pool, shelf.workshop() as folder:
        with progress.task("reading the log"):
            log.compact()
            log_rows, data = log.rows(), load_dataset(log.scan(), settings)
        if len(data.items) == 0:
            return Trained(None, "The log has no clicks or other actions yet, so there is nothing to train on.", {}, {})
        run = _Run(settings, names, data, _serving(shelf), reuse, folder, progress, pool)
        trial = run.trial()
        if not force and (complaint := _far_below(trial, settings.train.min_score_ratio)):
            return Trained(None, complaint, {}, run.skipped, refused=True)
        parts = run.final(trial)
        if not parts:
            return Trained(None, "No channel could be built; the live channels go on serving.", {}, run.skipped)
        infos, asked = {name: part.info for name, part in parts.items()}, list(names) if channels else None
        manifest = Manifest(FORMAT, shelf.new_version(), infos, log_rows, asked, trial.recall)
        shelf.publish(folder / "final", manifest)
        shelf.prune(settings.train.keep)
    seconds = {name: info.seconds for name, info in infos.items()}
    seconds.update({name: seconds[name] + part.info.seconds for name, part in trial.parts.items() if name in seconds})
    blend = tuple(infos["blend"].meta["channels"]) if "blend" in infos else ()
    return Trained(manifest.version, f"Published bundle {manifest.version}.", seconds, run.skipped, blend)


def _serving(shelf: Shelf) -> Bundle | None:
    try:
        return shelf.bundle(version) if (version := shelf.current()) else None
    except Damaged:
        return None


def _far_below(trial: _Trial, ratio: float) -> str | None:
    if trial.recall is None or trial.rival_recall is None:
        return None
    noise = 4 * (trial.rival_recall / trial.requests) ** 0.5
    if trial.recall >= ratio * (trial.rival_recall - noise):
        return None
    return (
        f"Not published: Recall@20 on held-out events is {trial.recall:.3f}, against {trial.rival_recall:.3f} for the "
        "serving bundle. `fyke train --force` publishes all the same."
    )


class _Run:
    def __init__(
        self,
        settings: Settings,
        names: tuple[str, ...],
        data: Dataset,
        serving: Bundle | None,
        reuse: Collection[str],
        folder: Path,
        progress: Progress,
        pool: Pool,
    ) -> None:
        self._settings, self._data, self._serving = settings, data, serving
        self._folder, self._progress, self._pool = folder, progress, pool
        self._old = dict(serving.parts) if serving else {}
        self._old_blend = self._old.pop("blend", None)
        self._reused = {name: self._old[name] for name in names if name in reuse and name in self._old}
        self._names = [name for name in names if CHANNELS[name].trained and name not in self._reused]
        self._lacking = lacking(data)
        self.skipped = {name: reason for name, reason in self._lacking.items() if name in names}
        # A blend is fitted to the scale of its channels' scores, and to which channels there were to choose from.
        choices = sorted({*self._names, *self._reused}), sorted(self._lacking), settings.channels
        self._recipe = key_of(repr(choices))
        self._keeps_blend = self._old_blend is not None and self._old_blend.meta["recipe"] == self._recipe
        self._holdout: Holdout | None = None

    def trial(self) -> _Trial:
        """Build without the held-out events, and learn from those. Empty if there are too few."""
        settings, serving = self._settings, self._serving
        if not settings.train.learn_blend:
            return _Trial({})
        # Events that the serving bundle hasn't seen let training carry on from it, and compare with it.
        unseen_from = max((part.info.until + 1 for part in self._old.values()), default=0)
        is_current = unseen_from and all(self._start(self._data, name) for name in self._old)
        holdout = hold_out(self._data, settings, unseen_from) if is_current else None
        rival = Model.of(settings, serving) if holdout else None
        if not (holdout or self._reused or (self._keeps_blend and is_current)):
            holdout = hold_out(self._data, settings)
        if holdout is None:
            return _Trial({})
        self._holdout, early = holdout, load_dataset(holdout.before, settings)
        start: Start = partial(self._start, early) if rival else lambda name: None
        workshop = Workshop(self._folder / "trial", early, settings, self._progress, start, self._pool)
        return self._judged(workshop.build(self._names, "trial of {}"), holdout, rival)

    def _judged(self, parts: dict[str, Part], holdout: Holdout, rival: Model | None) -> _Trial:
        from fyke.training.validation import validate
        from fyke_offline.blend import fit_blend  # loads torch

        settings, started = self._settings, time.perf_counter()
        model = Model(settings, {**parts, **self._reused})
        channels = tuple(name for name in model.channels if name != "cache" and name not in self._lacking)
        with self._progress.task("replaying held-out events") as report:
            validation = validate(holdout, model, channels, rival, settings, report)
        with self._progress.task("blend"):
            fitted = fit_blend(validation.examples, channels, holdout.start is not None, settings.train)
        rival_recall = validation.rival_recall if rival else self._earlier_score()
        if fitted is None:  # then the share of wanted items among all candidates bounds the recall
            found = float(np.mean([example.gains.sum() for example in validation.examples] or [0]))
            return _Trial(parts, None, found, rival_recall, max(len(validation.examples), 1))
        out = PartWriter(self._folder / "blend")
        blend = out.finish({**fitted.save(out), "recipe": self._recipe}, time.time(), time.perf_counter() - started)
        return _Trial(parts, blend, fitted.recall, rival_recall, len(validation.examples))

    def _earlier_score(self) -> float | None:
        """The serving bundle's own score, while the data is much the same. A larger catalogue is harder to guess."""
        trained_on = max((part.info.interactions for part in self._old.values()), default=0)
        return (
            self._serving.manifest.score
            if self._serving and len(self._data.items) < SIMILAR_SIZE * trained_on
            else None
        )

    def final(self, trial: _Trial) -> dict[str, Part]:
        def start(name: str) -> tuple[Part, np.ndarray] | None:
            if self._holdout and name in trial.parts:
                return trial.parts[name], self._holdout.held
            return self._start(self._data, name)

        workshop = Workshop(self._folder / "final", self._data, self._settings, self._progress, start, self._pool)
        parts = workshop.build(self._names)
        self.skipped.update(workshop.skipped)
        others = dict(self._reused)
        if blend := trial.blend or (self._old_blend if self._keeps_blend else None):
            others["blend"] = blend
        return parts | {name: carried(part, self._folder / "final" / name) for name, part in others.items()}

    def _start(self, data: Dataset, name: str) -> tuple[Part, np.ndarray] | None:
        """The serving bundle's part, and the interactions that came after it."""
        if name not in self._old:
            return None
        info = self._old[name].info
        unseen = data.times > info.until
        return (self._old[name], unseen) if len(unseen) - unseen.sum() <= BACKFILL * info.interactions else None
