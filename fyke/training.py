"""From the log to a published bundle."""

from collections.abc import Sequence
from dataclasses import dataclass

from fyke_core.bundle import FORMAT, Manifest
from fyke_core.log import Log
from fyke_core.settings import Settings
from fyke_core.shelf import Shelf
from fyke_offline.build import Workshop
from fyke_offline.builders import BUILDERS
from fyke_offline.dataset import load_dataset
from fyke_offline.progress import Progress


@dataclass(frozen=True)
class Trained:
    version: str | None  # None if nothing was published
    channels: tuple[str, ...]
    skipped: dict[str, str]  # channel to why
    message: str


def train(settings: Settings, channels: str | Sequence[str] | None, shown: bool, force: bool) -> Trained:
    names = list(BUILDERS) if channels == "all" else channels.split(",") if isinstance(channels, str) else channels
    shelf, data = Shelf(settings.data), load_dataset(Log(settings.data).scan(), settings)
    with shelf.workshop() as folder:
        workshop = Workshop(folder / "final", data, settings, Progress(shown), lambda name: None)
        parts = workshop.build(names or settings.train.channels)
        if not parts:
            return Trained(None, (), workshop.skipped, "nothing to train on")
        manifest = Manifest(FORMAT, shelf.new_version(), {n: part.info for n, part in parts.items()}, len(data.items))
        shelf.publish(folder / "final", manifest)
    return Trained(manifest.version, tuple(parts), workshop.skipped, "published")
