"""Sets the demo up: a folder of generated data, and a real server on it."""

import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import polars as pl

from fyke.client import Client
from fyke.demo.world import World
from fyke.engine import Engine
from fyke_core.errors import BadInput, FykeError
from fyke_core.log import Log
from fyke_core.options.neural import TwoTowerOptions
from fyke_core.options.train import TrainOptions
from fyke_core.settings import Channels, Settings

ITEMS, USERS, EVENTS = 1500, 1000, 25_000
MARKER = "GENERATED"  # a file that holds the end of the generated history
RELOAD_SECONDS = 120


@contextmanager
def demo_folder(data: str | None) -> Iterator[Path]:
    if data is None:
        with tempfile.TemporaryDirectory(prefix="fyke-demo-") as folder:
            yield Path(folder)
        return
    path = Path(data).absolute()
    if path.exists() and any(path.iterdir()) and not (path / MARKER).exists():
        raise _refusal(path)
    path.mkdir(parents=True, exist_ok=True)
    yield path


def demo_settings(folder: Path) -> Settings:
    """Towers as small as the world, and a blend by rank: learning one would triple the wait."""
    towers = TwoTowerOptions(dimensions=32, hidden=32, history=16, catalogue_negatives=256, batch=256, epochs=3)
    return Settings(data=str(folder), channels=Channels(two_tower=towers), train=TrainOptions(learn_blend=False))


def generate(engine: Engine) -> World:
    """Load the world. In a folder that the demo has used before, it is the same world, which changes nothing."""
    folder = Path(engine.settings.data)
    if not (folder / MARKER).exists():
        (folder / MARKER).write_text(str(int(time.time())))
    end = (folder / MARKER).read_text()
    if not end.isdecimal():
        raise _refusal(folder)
    world = World(ITEMS, USERS, end=int(end))
    engine.intake.tidy()
    is_generated = pl.col("item").is_in(world.item_ids.implode()) | pl.col("item").str.contains(r"^n\d+$")
    if len(Log(folder).scan().filter(~is_generated).head(1).collect()):
        raise _refusal(folder)
    engine.load(world.rows(EVENTS))
    return world


def _refusal(folder: Path) -> BadInput:
    return BadInput(f"{folder} holds data that the demo didn't generate: name an empty folder, or leave out --data")


@contextmanager
def server(folder: Path, port: int, retrains: bool) -> Iterator[subprocess.Popen[str]]:
    """`fyke serve` with default settings, whatever fyke.toml and FYKE_* say: they may name real servers."""
    flags = ["--data", str(folder), "--port", str(port), "--config", os.devnull, *(() if retrains else ("--no-train",))]
    environment = {name: value for name, value in os.environ.items() if not name.startswith("FYKE_")}
    with (folder / "serve.log").open("w") as log:
        command = [sys.executable, "-m", "fyke", "serve", *flags]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log, env=environment, text=True) as process:
            try:
                yield process
            finally:
                process.terminate()


def url_when_ready(process: subprocess.Popen[str], folder: Path, version: str | None, world: World) -> str:
    """Waits until the server answers from this bundle, or a later one."""
    found = re.search(r"http://\S+", process.stdout.readline() if process.stdout else "")
    if not found:
        reason = (folder / "serve.log").read_text().strip().rpartition("\n")[2].removeprefix("fyke: ")
        raise FykeError(f"the server didn't start: {reason}")
    deadline = time.monotonic() + RELOAD_SECONDS
    with Client(found[0], timeout=RELOAD_SECONDS) as client:
        while (client.recall(k=1).model or "") < (version or ""):
            if time.monotonic() > deadline:
                raise FykeError(f"the server didn't load bundle {version}")
            time.sleep(0.1)
        client.ingest(world.traffic(20))  # the first click waits for online learning to load
    return found[0]
