"""Builds channels' parts from a data set."""

import os
import shutil
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from pkgutil import resolve_name

import numpy as np

from fyke_core.bundle import Part, PartWriter
from fyke_core.errors import BadInput, MissingData
from fyke_core.settings import Settings
from fyke_offline.builders import BUILDERS
from fyke_offline.dataset import Dataset
from fyke_offline.job import Builder, Job
from fyke_offline.parallel import Pool
from fyke_offline.progress import Progress

Start = Callable[[str], tuple[Part, np.ndarray] | None]
"""For a channel: an earlier part to start from, and which interactions it hasn't seen."""


class Workshop:
    """Builds each part once, into one folder."""

    def __init__(
        self, folder: Path, data: Dataset, settings: Settings, progress: Progress, start: Start, pool: Pool
    ) -> None:
        self._folder, self._data, self._settings, self._progress, self._start = folder, data, settings, progress, start
        self._pool = pool
        self._parts: dict[str, Part] = {}
        self._building: set[str] = set()
        self.skipped: dict[str, str] = {}  # channel to why

    def build(self, names: Iterable[str], label: str = "{}") -> dict[str, Part]:
        """The parts of those channels that have the data they need. Parts that they only start from are removed."""
        self._label, built = label, {}
        for name in names:
            try:
                built[name] = self._part(name)
            except MissingData as reason:
                self.skipped[name] = str(reason)
        for path in self._folder.glob("*"):
            if path.name not in built:
                shutil.rmtree(path)
        return built

    def _part(self, name: str) -> Part:
        if name in self.skipped:
            raise MissingData(self.skipped[name])
        if name in self._building or name not in BUILDERS:
            raise BadInput(f"a channel can't start from `{name}`: it is unknown, or starts from that channel itself")
        if name not in self._parts:
            self._building.add(name)
            try:
                self._parts[name] = self._built(name)
            finally:
                self._building.remove(name)
        return self._parts[name]

    def _built(self, name: str) -> Part:
        data, started = self._data, time.perf_counter()
        shutil.rmtree(self._folder / name, ignore_errors=True)
        out = PartWriter(self._folder / name)
        out.save(keys=data.item_keys)
        with self._progress.task(self._label.format(name)) as report:
            previous, unseen = self._start(name) or (None, None)
            job = Job(name, self._settings, data, out, self._part, report, self._pool, previous, unseen)
            meta = _builder(BUILDERS[name])(job)
        seconds, until = time.perf_counter() - started, int(data.times.max(initial=0))
        return out.finish(meta, time.time(), seconds, until, len(data.items))


def _builder(builder: str | Builder) -> Builder:
    return resolve_name(f"fyke_offline.{builder}") if isinstance(builder, str) else builder


def carried(part: Part, folder: Path) -> Part:
    """The same part in another bundle's folder. Files never change, so links will do."""
    shutil.copytree(part.folder, folder, copy_function=os.link)
    return Part(folder, part.info)
