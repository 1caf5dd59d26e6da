"""The bundle format: an immutable folder with one part per trained channel, and a manifest of checksums."""

import secrets
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import xxhash

from fyke_core.errors import Damaged
from fyke_core.keytable import KeyTable

FORMAT = 1
MANIFEST = "manifest.json"


class PartInfo(msgspec.Struct):
    stamp: int  # random; names this build of the channel, and so the space that its vectors live in
    built: float  # epoch seconds
    seconds: float  # that the build took
    until: int  # time of the newest event that it was trained on, in nanoseconds
    interactions: int  # that it was trained on
    meta: dict[str, Any]  # the builder's own facts, such as shapes
    files: dict[str, str]  # name to checksum


class Manifest(msgspec.Struct):
    format: int
    version: str
    parts: dict[str, PartInfo]
    log_rows: int  # when training began
    asked: list[str] | None = None  # the channels, if they weren't left to the settings
    score: float | None = None  # Recall@20 of the blend on held-out events


class Part:
    """One channel's files. Its `keys` array gives the item key of each of its rows."""

    def __init__(self, folder: Path, info: PartInfo) -> None:
        self.folder, self.info, self.meta = folder, info, info.meta

    def array(self, name: str) -> np.ndarray:
        """A read-only array mapped from disk, shared with the host's other workers."""
        return np.asarray(np.load(self.folder / f"{name}.npy", mmap_mode="r", allow_pickle=False))

    @cached_property
    def table(self) -> KeyTable:
        """From item keys to this part's rows."""
        return KeyTable(self.array("keys"))


class PartWriter:
    """Collects one channel's files; `finish` seals them."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        folder.mkdir(parents=True)

    def save(self, **arrays: np.ndarray) -> None:
        for name, array in arrays.items():
            np.save(self.folder / f"{name}.npy", np.ascontiguousarray(array), allow_pickle=False)

    def finish(
        self, meta: dict[str, Any], built: float = 0, seconds: float = 0, until: int = 0, interactions: int = 0
    ) -> Part:
        files = {path.name: checksum(path) for path in sorted(self.folder.iterdir())}
        return Part(self.folder, PartInfo(secrets.randbits(62) + 1, built, seconds, until, interactions, meta, files))


class Bundle:
    """A bundle whose files all match their checksums."""

    def __init__(self, folder: Path) -> None:
        self.manifest = read_manifest(folder)
        self.version = self.manifest.version
        self.parts = {name: Part(folder / name, info) for name, info in self.manifest.parts.items()}
        for part in self.parts.values():
            for name, expected in part.info.files.items():
                path = part.folder / name
                if not path.is_file() or checksum(path) != expected:
                    raise Damaged(f"bundle {self.version} is damaged: {path} is missing or fails its checksum")


def write_manifest(folder: Path, manifest: Manifest) -> None:
    body = msgspec.json.format(msgspec.json.encode(manifest))
    (folder / MANIFEST).write_bytes(body)
    (folder / "manifest.checksum").write_text(xxhash.xxh3_128_hexdigest(body))


def read_manifest(folder: Path) -> Manifest:
    try:
        body = (folder / MANIFEST).read_bytes()
        if xxhash.xxh3_128_hexdigest(body).encode() != (folder / "manifest.checksum").read_bytes():
            raise Damaged(f"bundle {folder.name} is damaged: its manifest fails its checksum")
        found = msgspec.json.decode(body)["format"]
        if found != FORMAT:
            raise Damaged(f"bundle {folder.name} has format {found}; this release reads format {FORMAT}")
        return msgspec.json.decode(body, type=Manifest)
    except (OSError, msgspec.DecodeError) as error:
        raise Damaged(f"bundle {folder.name} is damaged: {error}") from None


def checksum(path: Path) -> str:
    digest = xxhash.xxh3_128()
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()
