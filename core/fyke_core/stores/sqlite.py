"""The SQLite store, for embedded mode. It also holds the journal: events on their way to the Parquet log."""

import sqlite3
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import chain
from pathlib import Path
from typing import Any

from fyke_core.errors import Damaged, Unavailable
from fyke_core.stores.base import (
    SNAPSHOT_PIECE_BYTES,
    START,
    USERS_PER_SCAN,
    FeedEntry,
    Position,
    Reading,
    Snapshot,
    Store,
    follows,
    gathered,
    number_of,
    position_suffix,
)

FORMAT = 1
_PRAGMAS = (
    "journal_mode = WAL",
    "cache_size = -65536",
    "wal_autocheckpoint = 16384",  # pages; at the default, each commit of an import would copy all that it wrote
    "secure_delete = ON",  # zeroes what is deleted
)
_STATE_TABLES = """
CREATE TABLE IF NOT EXISTS records (user BLOB PRIMARY KEY, record BLOB NOT NULL);
CREATE TABLE IF NOT EXISTS feed (number INTEGER PRIMARY KEY, follows BLOB, position BLOB, change BLOB);
CREATE TABLE IF NOT EXISTS snapshot (number INTEGER, position BLOB, piece BLOB);
CREATE TABLE IF NOT EXISTS journal (number INTEGER PRIMARY KEY AUTOINCREMENT, events BLOB);
"""
_COUNTER_TABLES = "CREATE TABLE IF NOT EXISTS counters (user BLOB PRIMARY KEY, count INTEGER NOT NULL) WITHOUT ROWID;"


class _Database:
    """One file, with a connection per thread; or, with no path, one connection to memory."""

    def __init__(self, path: Path | None, tables: str, synchronous: str) -> None:
        self._path, self._synchronous = path, synchronous
        self._connections: dict[int, sqlite3.Connection] = {}
        self._rollbacks = 0
        found = self.run("PRAGMA user_version")[0][0]
        if found > FORMAT:
            raise Damaged(f"{path} has format {found}; this release reads format {FORMAT}")
        if found == 0:
            with self.transaction():
                for statement in (*tables.split(";"), f"PRAGMA user_version = {FORMAT}"):
                    self.run(statement)

    def _connection(self) -> sqlite3.Connection:
        thread = threading.get_ident() if self._path else 0
        connection = self._connections.get(thread)
        if connection is None:
            where = self._path or ":memory:"
            connection = sqlite3.connect(where, timeout=60, isolation_level=None, check_same_thread=False)
            for pragma in (*_PRAGMAS, f"synchronous = {self._synchronous}"):
                connection.execute(f"PRAGMA {pragma}")
            self._connections[thread] = connection
        return connection

    def run(self, statement: str, values: Any = (), many: bool = False) -> list[Any]:
        try:
            connection = self._connection()
            return (connection.executemany if many else connection.execute)(statement, values).fetchall()
        except sqlite3.DatabaseError as error:
            raise self._failure(error) from None

    def stream(self, statement: str) -> Iterator[Any]:
        """The rows one at a time, all as of the moment of the first."""
        try:
            yield from self._connection().execute(statement)
        except sqlite3.DatabaseError as error:
            raise self._failure(error) from None

    def _failure(self, error: Exception) -> Unavailable:
        return Unavailable(f"{self._path} can't be used: {error}")

    @contextmanager
    def transaction(self) -> Iterator[None]:
        connection = self._connection()
        if connection.in_transaction:
            yield
            return
        self.run("BEGIN IMMEDIATE")
        try:
            yield
            self.run("COMMIT")
        except BaseException:
            self._rollbacks += 1
            connection.rollback()
            raise

    def state(self) -> object:
        """Compares equal, within one thread, for as long as nobody changes anything."""
        others = self.run("PRAGMA data_version")
        return others, self._connection(), self._connection().total_changes, self._rollbacks

    @contextmanager
    def unscrubbed(self) -> Iterator[None]:
        self.run("PRAGMA secure_delete = FAST")
        try:
            yield
        finally:
            self.run("PRAGMA secure_delete = ON")

    def close(self) -> None:
        while self._connections:
            self._connections.popitem()[1].close()


class SqliteStore(Store):
    def __init__(self, folder: Path | None) -> None:
        """With no folder, the store lives in memory."""
        if folder:
            folder.mkdir(parents=True, exist_ok=True)
        self._state = _Database(folder and folder / "state.sqlite", _STATE_TABLES, "FULL")
        # Apart, so that a recall never waits for an import's lock, or for the disk.
        self._counters = _Database(folder and folder / "counters.sqlite", _COUNTER_TABLES, "NORMAL")
        self._last_read: tuple[object, Sequence[bytes], list[bytes | None]] = None, (), []

    def _column(self, column: str, users: Sequence[bytes]) -> list[Any]:
        found: dict[bytes, Any] = {}
        for start in range(0, len(users), 500):
            some = users[start : start + 500]
            marks = ",".join("?" * len(some))
            found.update(self._state.run(f"SELECT user, {column} FROM records WHERE user IN ({marks})", some))
        return list(map(found.get, users))

    def _versions(self, users: Sequence[bytes]) -> list[bytes | None]:
        """Bytes that start with each record's version. A writer has mostly just read them."""
        state, read, records = self._last_read
        if state and state == self._state.state():
            with suppress(KeyError):
                return list(map(dict(zip(read, records, strict=True)).__getitem__, users))
        return self._column("substr(record, 1, 8)", users)

    def _head(self) -> Position:
        rows = self._state.run("SELECT position FROM feed ORDER BY number DESC LIMIT 1")
        return rows[0][0] if rows else START

    def read(self, users: Sequence[bytes], counting: Sequence[bytes] = ()) -> Reading:
        state = self._state.state() if len(users) > 1 else None  # taken first, so that it errs towards a change
        records = self._column("record", users)
        if state:
            self._last_read = state, tuple(users), records.copy()
        return Reading(records, list(map(self._count, counting)), self._head())

    def _count(self, user: bytes) -> int:
        held = self._counters.run("SELECT count + 1 FROM counters WHERE user = ?", (user,))
        if held:  # most users are spared a write lock
            with suppress(Unavailable):  # on a full disk, the retrieval goes uncounted
                held = self._counters.run(
                    "UPDATE counters SET count = count + 1 WHERE user = ? RETURNING count", (user,)
                )
        return held[0][0] if held else 0

    def start_counters(self, users: Sequence[bytes]) -> list[int]:
        statement = "INSERT INTO counters VALUES (?, 0) ON CONFLICT DO UPDATE SET count = count RETURNING count"
        with self._counters.transaction():
            return [self._counters.run(statement, (user,))[0][0] for user in users]

    def commit(self, users: Sequence[bytes], records: Sequence[bytes], change: bytes | None) -> bool:
        with self._state.transaction():
            if not all(map(follows, self._versions(users), records, strict=True)):
                return False
            upsert = "INSERT INTO records VALUES (?, ?) ON CONFLICT DO UPDATE SET record = excluded.record"
            self._state.run(upsert, zip(users, records, strict=True), many=True)
            if change:
                last = self._head()
                number = number_of(last) + 1
                position = b"%d%s" % (number, position_suffix())
                self._state.run("INSERT INTO feed VALUES (?, ?, ?, ?)", (number, last, position, change))
        return True

    def users(self) -> Iterator[list[bytes]]:
        statement, users = "SELECT user FROM records WHERE user > ? ORDER BY user LIMIT ?", [b""]
        while users := [user for (user,) in self._state.run(statement, (users[-1], USERS_PER_SCAN))]:
            yield users

    def expire(self, users: Sequence[bytes], remains: Sequence[bytes]) -> int:
        # The counters' transaction ends first, so that a writer who finds a record gone finds its counter gone too.
        with self._state.transaction(), self._counters.transaction():
            found = zip(self._versions(users), users, remains, strict=True)
            idle = [(user, rest) for held, user, rest in found if follows(held, rest)]
            self._counters.run("DELETE FROM counters WHERE user = ?", [(user,) for user, _ in idle], many=True)
            self._state.run("DELETE FROM records WHERE user = ?", [(user,) for user, _ in idle], many=True)
            self._state.run("INSERT INTO records VALUES (?, ?)", [row for row in idle if len(row[1]) > 8], many=True)
        return len(idle)

    def changes(self, after: Position, limit: int) -> list[FeedEntry]:
        statement = "SELECT follows, position, change FROM feed WHERE number > ? ORDER BY number LIMIT ?"
        return [FeedEntry(*row) for row in self._state.run(statement, (number_of(after), limit))]

    def snapshot(self) -> Snapshot | None:
        rows = self._state.stream(
            "SELECT position, (SELECT sum(length(piece)) FROM snapshot), piece FROM snapshot ORDER BY rowid"
        )
        for position, size, first in rows:
            return Snapshot(position, gathered(chain([first], (row[-1] for row in rows)), size))
        return None

    def _snapshot_number(self) -> int:
        return self._state.run("SELECT coalesce((SELECT number FROM snapshot LIMIT 1), 0)")[0][0]

    def save_snapshot(self, snapshot: Snapshot) -> None:
        number, body = number_of(snapshot.position), memoryview(snapshot.body)
        with self._state.unscrubbed(), self._state.transaction():  # the feed is bulky, and says nothing of who did what
            held = self._snapshot_number()
            if number > held:
                self._state.run("DELETE FROM snapshot")
                for start in range(0, len(body), SNAPSHOT_PIECE_BYTES):
                    piece = body[start : start + SNAPSHOT_PIECE_BYTES]
                    self._state.run("INSERT INTO snapshot VALUES (?, ?, ?)", (number, snapshot.position, piece))
                self._state.run("DELETE FROM feed WHERE number <= ?", (held,))

    def backlog(self) -> tuple[int, int]:
        gained = self._state.run("SELECT total(length(change)) FROM feed WHERE number > ?", (self._snapshot_number(),))
        return int(gained[0][0]), int(self._state.run("SELECT total(length(piece)) FROM snapshot")[0][0])

    def clear(self) -> None:
        with self._state.transaction():
            for table in ("records", "feed", "snapshot"):
                self._state.run(f"DELETE FROM {table}")

    def close(self) -> None:
        self._state.close()
        self._counters.close()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        with self._state.transaction():
            yield

    def scrub(self) -> None:
        """Empty the write-ahead file, which keeps old copies of pages, and so of deleted data."""
        self._state.run("PRAGMA wal_checkpoint(TRUNCATE)")

    def append_journal(self, events: bytes) -> None:
        self._state.run("INSERT INTO journal (events) VALUES (?)", (events,))

    def journal(self, after: int, limit: int) -> list[tuple[int, bytes]]:
        """The oldest entries with numbers past `after`, and those numbers."""
        statement = "SELECT number, events FROM journal WHERE number > ? ORDER BY number LIMIT ?"
        return self._state.run(statement, (after, limit))

    def trim_journal(self, number: int) -> None:
        self._state.run("DELETE FROM journal WHERE number <= ?", (number,))
