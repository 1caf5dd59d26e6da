"""From the paths that a user names to streams of bytes: globs, folders, zip archives and compression."""

import bz2
import glob
import gzip
import io
import lzma
import os
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from compression import zstd
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import IO, Any

from fyke_core.errors import BadInput

_DECOMPRESSORS: dict[bytes, Callable[..., Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ": lzma.open,
    b"\x28\xb5\x2f\xfd": zstd.open,
}
_UNREADABLE = (OSError, EOFError, zlib.error, lzma.LZMAError, zstd.ZstdError, zipfile.BadZipFile)
_SPREADSHEETS = (".xlsx", ".xlsm", ".xls", ".ods", ".numbers")

Paths = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]


@dataclass
class Source:
    name: str
    modified: int  # nanoseconds
    stream: io.BufferedReader  # decompressed
    path: Path | None  # if the stream is just this file's bytes
    share_read: Callable[[], float]


def files_of(paths: Paths) -> list[Path]:
    found: list[Path] = []
    for path in map(Path, [paths] if isinstance(paths, str | os.PathLike) else paths):
        if path.is_dir():
            matches = [file for file in path.rglob("*") if file.is_file() and _is_data(file.relative_to(path))]
        elif path.exists():
            matches = [path]
        else:
            matches = [Path(name) for name in glob.glob(str(path), recursive=True) if Path(name).is_file()]  # noqa: PTH207
        if not matches:
            raise BadInput(f"{path}: there is no such file" if not path.is_dir() else f"{path} holds no files")
        found += sorted(matches)
    return list(dict.fromkeys(found))


def _is_data(path: PurePath) -> bool:
    """False for what archivers, Spark and publishers leave beside the data."""
    is_hidden = any(part.startswith((".", "_")) for part in path.parts)
    return not is_hidden and not path.name.upper().startswith(("README", "LICENSE", "LICENCE"))


def sources_of(path: Path) -> Iterator[Source]:
    """The file, or each member of an archive. A source can be read until the next is asked for."""
    if path.suffix.lower() in _SPREADSHEETS:
        raise BadInput(f"{path} is a spreadsheet: save the sheet as CSV and import that")
    with explained(str(path)), path.open("rb") as file:
        status = os.fstat(file.fileno())

        def source(name: str, stream: IO[bytes]) -> Source:
            buffered: Any = stream if stream is file else io.BufferedReader(stream)
            for magic, decompressed in _DECOMPRESSORS.items():
                if buffered.peek(8).startswith(magic):
                    buffered = io.BufferedReader(decompressed(buffered))
            whole = path if buffered is file and path.is_file() else None
            return Source(name, status.st_mtime_ns, buffered, whole, share_read)

        def share_read() -> float:
            return file.tell() / status.st_size if status.st_size and file.seekable() else 0

        if not file.peek(4).startswith((b"PK\3\4", b"PK\5\6")):
            yield source(str(path), file)
            return
        with zipfile.ZipFile(file) as archive:
            members = [entry for entry in archive.infolist() if not entry.is_dir()]
            members = [entry for entry in members if _is_data(PurePath(entry.filename))]
            if not members:
                raise BadInput(f"{path} holds no files")
            for entry in members:
                try:
                    member = archive.open(entry)
                except RuntimeError as error:  # a password, or a method that Python lacks
                    raise BadInput(f"{path} can't be opened ({error}): unpack it first") from None
                yield source(f"{path}/{entry.filename}", member)


@contextmanager
def explained(name: str) -> Iterator[None]:
    try:
        yield
    except _UNREADABLE as error:
        raise BadInput(f"{name} can't be read: {getattr(error, 'strerror', None) or error}") from None
