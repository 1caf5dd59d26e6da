"""The bundle format: an immutable folder with one part per trained channel, and a manifest of checksums."""

import secrets
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np
import xxhash

from fyke_core.errors import Damaged

if TYPE_CHECKING:
    from fyke_core.keytable import KeyTable

FORMAT = 1
MANIFEST, MANIFEST_CHECKSUM = "manifest.json", "manifest.checksum"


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

    def files(self) -> dict[str, str]:
        """The parts' files, by path in the bundle, and their checksums."""
        return {f"{part}/{name}": digest for part, info in self.parts.items() for name, digest in info.files.items()}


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
        from fyke_core.keytable import KeyTable  # loads Numba, which listing bundles doesn't need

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
        self.manifest = decode_manifest(folder.name, lambda name: (folder / name).read_bytes())
        self.version = self.manifest.version
        self.parts = {name: Part(folder / name, info) for name, info in self.manifest.parts.items()}
        for name, expected in self.manifest.files().items():
            if not is_intact(folder / name, expected):
                raise Damaged(f"bundle {self.version} is damaged: {name} is missing or fails its checksum")


def write_manifest(folder: Path, manifest: Manifest) -> None:
    body = msgspec.json.format(msgspec.json.encode(manifest))
    (folder / MANIFEST).write_bytes(body)
    (folder / MANIFEST_CHECKSUM).write_text(xxhash.xxh3_128_hexdigest(body))


def decode_manifest(version: str, read: Callable[[str], bytes]) -> Manifest:
    try:
        body = read(MANIFEST)
        if xxhash.xxh3_128_hexdigest(body).encode() != read(MANIFEST_CHECKSUM):
            raise Damaged(f"bundle {version} is damaged: its manifest fails its checksum")
        found = msgspec.json.decode(body)["format"]
        if found != FORMAT:
            raise Damaged(f"bundle {version} has format {found}; this release reads format {FORMAT}")
        return msgspec.json.decode(body, type=Manifest)
    except (OSError, msgspec.DecodeError) as error:
        raise Damaged(f"bundle {version} is damaged: {error}") from None


def is_intact(path: Path, expected: str) -> bool:
    return path.is_file() and checksum(path) == expected


def checksum(path: Path) -> str:
    digest = xxhash.xxh3_128()
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()
