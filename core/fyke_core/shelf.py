"""The bundles under a data folder, and the pointer to the one that serves."""

import fcntl
import logging
import os
import secrets
import shutil
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Generic, TypeVar

from fyke_core.bundle import Bundle, Manifest, write_manifest
from fyke_core.errors import BadInput

logger = logging.getLogger("fyke.models")
Loaded = TypeVar("Loaded")


class Shelf:
    def __init__(self, data: str | os.PathLike[str]) -> None:
        self.folder = Path(data) / "bundles"
        self._pointer = str(self.folder / "CURRENT")

    def current(self) -> str | None:
        try:
            with open(self._pointer, "rb", buffering=0) as file:  # noqa: PTH123 (read on each embedded request)
                return file.read().decode(errors="replace").strip()
        except FileNotFoundError:
            return None

    def versions(self) -> list[str]:
        """Oldest first."""
        return sorted(path.name for path in self.folder.glob("[0-9]*") if path.is_dir())

    @contextmanager
    def workshop(self) -> Iterator[Path]:
        """An empty folder to build in. Trainers take turns, and each clears what a killed one left."""
        self.folder.mkdir(parents=True, exist_ok=True)
        with (self.folder / "lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            drafts = self.folder / "drafts"
            shutil.rmtree(drafts, ignore_errors=True)
            drafts.mkdir()
            try:
                yield drafts
            finally:
                shutil.rmtree(drafts, ignore_errors=True)

    def new_version(self) -> str:
        """A name that sorts after those of all earlier bundles."""
        number = max((int(version.partition("-")[0]) for version in self.versions()), default=0) + 1
        return f"{number:06}-{datetime.now(UTC):%Y%m%dT%H%M%S}-{secrets.token_hex(2)}"

    def publish(self, draft: Path, manifest: Manifest) -> None:
        write_manifest(draft, manifest)
        for path in (*draft.rglob("*"), draft):
            sync(path)
        draft.rename(self.folder / manifest.version)
        self.point_to(manifest.version)

    def point_to(self, version: str) -> None:
        if version not in self.versions():
            raise BadInput(f"there is no bundle {version!r}; `fyke models` lists them")
        draft = self.folder / f"CURRENT.{secrets.token_hex(4)}"
        draft.write_text(version)
        sync(draft)
        draft.replace(self._pointer)
        sync(self.folder)

    def prune(self, keep: int) -> None:
        """Workers that still use a pruned bundle aren't disturbed: its files are mapped or read by then."""
        for version in self.versions()[:-keep]:
            if version != self.current():
                shutil.rmtree(self.folder / version, ignore_errors=True)


def sync(path: Path) -> None:
    """Make a file, or a folder's entries, survive a power cut."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


class Follower(Generic[Loaded]):
    """Keeps something made from the serving bundle current. A bundle that won't load is refused, and the old stays."""

    def __init__(self, shelf: Shelf, load: Callable[[Bundle | None], Loaded]) -> None:
        self._shelf, self._load = shelf, load
        self._lock = threading.Lock()
        self._tried: str | None = None
        self.version: str | None = None
        self.refused: str | None = None  # why the pointer's bundle isn't the loaded one
        self.current = load(None)

    def refresh(self) -> Loaded:
        with self._lock:
            wanted = self._shelf.current()
            if wanted and wanted != self._tried:
                self._tried, self.refused = wanted, None
                # With nothing loaded yet, an earlier bundle is better than none.
                earlier = [] if self.version else [name for name in reversed(self._shelf.versions()) if name < wanted]
                any(self._try(version) for version in (wanted, *earlier))
            return self.current

    def _try(self, version: str) -> bool:
        try:
            self.current = self._load(Bundle(self._shelf.folder / version))
        except Exception as error:
            self.refused = self.refused or str(error)
            logger.error("refused bundle %s: %s", version, error)
            return False
        self.version = version
        return True
