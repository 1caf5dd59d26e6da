"""The bundles under a data folder or URL, and the pointer to the one that serves.

A bundle's manifest is stored last and removed first, so the bundles that are listed are whole.
"""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

from fyke_core.bundle import (
    MANIFEST,
    MANIFEST_CHECKSUM,
    Bundle,
    Manifest,
    decode_manifest,
    is_intact,
    write_manifest,
)
from fyke_core.errors import BadInput, Damaged
from fyke_core.storage import is_remote, local_folder, open_storage, turn

POINTER = "CURRENT"
FETCHED_BUNDLES = 3  # that a host keeps
LONGEST_UPLOAD = timedelta(days=1)
_TIME = "%Y%m%dT%H%M%S"


class Shelf:
    def __init__(self, data: str | os.PathLike[str]) -> None:
        self.storage, self.is_remote = open_storage(data, "bundles"), is_remote(data)
        self.folder = self.storage.folder
        # What this host holds: it can be read while the store is down.
        self.nearby: Shelf = Shelf(local_folder(data)) if self.is_remote else self

    def current(self) -> str | None:
        try:
            return self.storage.read(POINTER).decode(errors="replace").strip()
        except FileNotFoundError:
            return None

    def versions(self) -> list[str]:
        """Oldest first."""
        return [version for version, names in self._stored().items() if f"{version}/{MANIFEST}" in names]

    def manifest(self, version: str) -> Manifest:
        return decode_manifest(version, lambda name: self.storage.read(f"{version}/{name}"))

    def bundle(self, version: str) -> Bundle:
        """Checked, and on this host's disk."""
        if not self.is_remote:
            return Bundle(self.folder / version)
        with turn(self.folder / "fetch.lock"):  # a host's processes download it once between them
            try:
                bundle = Bundle(self.folder / version)
            except Damaged:
                bundle = self._fetch(version)
            os.utime(self.folder / version)
            for unused in sorted(self.folder.glob("[0-9]*"), key=os.path.getmtime)[:-FETCHED_BUNDLES]:
                shutil.rmtree(unused, ignore_errors=True)
            return bundle

    @contextmanager
    def workshop(self) -> Iterator[Path]:
        """An empty folder to build in. A host's trainers take turns, and each clears what a killed one left."""
        with turn(self.folder / "lock"):
            folder = self.folder / "workshop"
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            try:
                yield folder
            finally:
                shutil.rmtree(folder, ignore_errors=True)

    def new_version(self) -> str:
        """A name that sorts after those of all earlier bundles."""
        number = max((int(version.partition("-")[0]) for version in self.versions()), default=0) + 1
        return f"{number:06}-{datetime.now(UTC):{_TIME}}-{secrets.token_hex(2)}"

    def publish(self, draft: Path, manifest: Manifest) -> None:
        write_manifest(draft, manifest)
        for name in (*manifest.files(), MANIFEST_CHECKSUM, MANIFEST):
            self.storage.put(f"{manifest.version}/{name}", draft / name)
        self.storage.write(POINTER, manifest.version.encode())

    def point_to(self, version: str) -> None:
        if version not in self.versions():
            raise BadInput(f"there is no bundle {version!r}; `fyke models` lists them")
        self.storage.write(POINTER, version.encode())

    def prune(self, keep: int) -> None:
        """Workers that still use a pruned bundle aren't disturbed: its files are mapped or read by then."""
        stored, whole = self._stored(), self.versions()
        abandoned = [version for version in stored if version not in whole and _is_old(version)]
        for version in (*whole[:-keep], *abandoned):
            if version != self.current():
                self.storage.remove([f"{version}/{MANIFEST}", *stored.get(version, ())])
        current, whole = self.current(), self.versions()
        if whole and current not in whole:  # another host pointed to a bundle just as it was pruned
            self.point_to(whole[-1])

    def _stored(self) -> dict[str, list[str]]:
        stored: dict[str, list[str]] = {}
        for name in self.storage.names():
            if name[0].isdigit() and "/" in name:
                stored.setdefault(name.partition("/")[0], []).append(name)
        return stored

    def _fetch(self, version: str) -> Bundle:
        """Downloads only the files that an earlier try left missing or wrong."""
        files = self.manifest(version).files()
        wanted = [name for name, expected in files.items() if not is_intact(self.folder / version / name, expected)]
        for name in (*wanted, MANIFEST_CHECKSUM, MANIFEST):
            with suppress(FileNotFoundError):  # Bundle says which
                self.storage.fetch(f"{version}/{name}")
        return Bundle(self.folder / version)


def _is_old(version: str) -> bool:
    """Whether no trainer can still be uploading it."""
    return version.partition("-")[2] < f"{datetime.now(UTC) - LONGEST_UPLOAD:{_TIME}}"
