"""The log's files, and how a reader gets a whole set of them with no lock.

    <time>-<random>-<rows>.parquet            appended rows
    <time>-<random>-<rows>.compacted.parquet  rows that a compaction wrote
    <time>-<random>-<rows>.tombstones         those in force are the union of all such files
    index.json                                which files need no cleaning

Only the index is ever replaced. A compaction replaces it after adding files and before removing any. So a listing
during which the index stayed the same misses no row that was there when it began.
"""

import io
import re
import secrets
import shutil
import time
from collections.abc import Iterable
from dataclasses import dataclass
from typing import IO

import msgspec
import polars as pl

from fyke_core.errors import Damaged
from fyke_core.log.rows import SCHEMA, write_parquet
from fyke_core.log.soundness import flaw_in
from fyke_core.log.tombstones import TOMBSTONES, fingerprint, tidied, tombstones_after
from fyke_core.storage import Storage

INDEX = "index.json"
APPENDED, COMPACTED, DELETED = ".parquet", ".compacted.parquet", ".tombstones"
COPIED_BYTES = 1 << 20  # smaller files are held in memory, and so use up no descriptors
_NAME = re.compile(r"\d+-\w+-(\d+)\.")

Source = bytes | pl.LazyFrame  # a file's rows, which outlive its name


class Index(msgspec.Struct):
    """A fact about files that never change, so anyone's is true. Without one, work is only redone."""

    mark: str = ""  # the fingerprint of the tombstones
    files: dict[str, int] = {}  # sizes of those that hold nothing that the tombstones cover, and no row twice
    token: str = ""  # random, so that no two are equal


@dataclass
class Listing:
    names: list[str]  # of the files of rows
    tombstone_names: list[str]
    index: Index  # less the files that are gone


@dataclass
class Snapshot:
    listing: Listing
    held: pl.DataFrame  # the tombstones on file
    sources: dict[str, Source]

    @property
    def clean(self) -> dict[str, int]:
        return self.listing.index.files if self.listing.index.mark == fingerprint(self.held) else {}

    @property
    def unclean(self) -> list[str]:
        return sorted({*self.listing.names} - self.clean.keys())

    def scan(self, names: Iterable[str]) -> pl.LazyFrame:
        return scan_of([self.sources[name] for name in names])

    def tombstones(self) -> pl.DataFrame:
        """Those in force."""
        unclean = self.unclean
        return tombstones_after(self.held, self.scan(unclean), self.scan(self.sources)) if unclean else self.held


class Files:
    def __init__(self, storage: Storage, keeps_copies: bool) -> None:
        """With `keeps_copies`, a file is opened once for as long as it is listed."""
        self.storage, self._keeps_copies = storage, keeps_copies
        self._copies: dict[str, Source] = {}

    def add(self, table: pl.DataFrame, ending: str) -> str:
        name = _new_name(table, ending)
        with self.storage.draft() as draft:
            write_parquet(table, draft, compression_level=1)
            self.storage.put(name, draft)
        return name

    def add_compacted(self, rows: pl.DataFrame) -> tuple[str, int, Source]:
        """The file's name, size and rows. Another host's compaction may remove it at once."""
        name = _new_name(rows, COMPACTED)
        with self.storage.draft() as draft:
            write_parquet(rows, draft, compression_level=1)
            size, source = draft.stat().st_size, _source_of(draft.open("rb"))
            self.storage.put(name, draft)
        return name, size, self._kept(name, source)

    def replace(self, old: Iterable[str], mark: str, clean: dict[str, int]) -> None:
        """Remove files whose content is in newer ones by now."""
        self.storage.write(INDEX, msgspec.json.encode(Index(mark, clean, secrets.token_hex(8))))
        self.storage.remove(old)

    def listing(self) -> Listing:
        before, index = None, self._index()
        while index != before:
            names = [name for name in self.storage.names() if "/" not in name]
            before, index = index, self._index()
        listed = set(names)
        self._copies = {name: source for name, source in self._copies.copy().items() if name in listed}
        index.files = {name: size for name, size in index.files.items() if name in listed}
        rows, tombstones = ([name for name in names if name.endswith(ending)] for ending in (APPENDED, DELETED))
        return Listing(rows, tombstones, index)

    def snapshot(self, with_rows: bool = True) -> Snapshot:
        missing, opened = None, dict[str, Source]()
        while True:
            listing = self.listing()
            names = listing.tombstone_names + (listing.names if with_rows else [])
            if missing in names:
                raise Damaged(f"{self.storage.address}/{missing} is listed, but can't be read")
            try:
                for missing in names:
                    if missing not in opened:
                        opened[missing] = self._open(missing)
            except FileNotFoundError:  # a compaction replaced it
                continue
            self.check({name: opened[name] for name in listing.tombstone_names})
            tombstones = [scan_of([opened[name]]).collect() for name in listing.tombstone_names]
            held = tidied(tombstones) if tombstones else pl.DataFrame(schema=TOMBSTONES)
            return Snapshot(listing, held, {name: opened[name] for name in listing.names if with_rows})

    def copy_to(self, target: Storage) -> None:
        """Add a whole set of these files to another log's. One that a compaction replaces meanwhile may come too."""
        copied = set(target.names())
        while True:
            listing = self.listing()
            try:
                for name in sorted({*listing.tombstone_names, *listing.names} - copied):
                    with self.storage.open(name) as source, target.draft() as draft:
                        with draft.open("wb") as copy:
                            shutil.copyfileobj(source, copy)
                        target.put(name, draft)
                    copied.add(name)
                return
            except FileNotFoundError:
                if self.listing() == listing:  # so no compaction explains it
                    raise

    def rows_in(self, name: str) -> int:
        if not (match := _NAME.match(name)):
            raise Damaged(f"{self.storage.address}/{name} isn't named as the log's files are: move it away")
        return int(match[1])

    def check(self, sources: dict[str, Source]) -> None:
        """Read these files, all of one kind, and raise Damaged naming the first that is unsound."""
        count, names = sum(map(self.rows_in, sources)), list(sources)
        if names and (flaw := flaw_in(scan_of([*sources.values()]), names[0].endswith(DELETED), count)):
            if len(names) == 1:
                self._copies.pop(names[0], None)  # it may be restored
                advice = "restore it from a backup, or move it away"
                raise Damaged(f"{self.storage.address}/{names[0]} is damaged ({flaw}): {advice}")
            for half in (names[: len(names) // 2], names[len(names) // 2 :]):
                self.check({name: sources[name] for name in half})

    def _open(self, name: str) -> Source:
        copy = self._copies.get(name)
        return self._kept(name, _source_of(self.storage.open(name))) if copy is None else copy

    def _kept(self, name: str, source: Source) -> Source:
        if self._keeps_copies:
            self._copies[name] = source
        return source

    def _index(self) -> Index:
        try:
            return msgspec.json.decode(self.storage.read(INDEX), type=Index)
        except FileNotFoundError, msgspec.DecodeError, UnicodeDecodeError:
            return Index()


def scan_of(sources: list[Source]) -> pl.LazyFrame:
    """An empty frame must not be among others: Polars 2.2 panics when a query uses such a union twice."""
    small = [source for source in sources if isinstance(source, bytes)]
    scans = [source for source in sources if not isinstance(source, bytes)]
    return pl.concat([*scans, _scanned(small)] if small else scans or [pl.LazyFrame(schema=SCHEMA)])


def _scanned(files: list[bytes] | list[IO[bytes]]) -> pl.LazyFrame:
    """By default a filter decodes in a way of its own, which can fail on damage that `check` didn't meet."""
    return pl.scan_parquet(files, parallel="row_groups")


def _new_name(table: pl.DataFrame, ending: str) -> str:
    return f"{time.time_ns()}-{secrets.token_hex(4)}-{len(table)}{ending}"


def _source_of(file: IO[bytes]) -> Source:
    """Polars keeps a descriptor of its own for as long as any query uses it."""
    with file:
        size = file.seek(0, io.SEEK_END)
        file.seek(0)
        return file.read() if size < COPIED_BYTES else _scanned([file])
