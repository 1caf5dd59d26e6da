"""What a store must do. It knows nothing of what the bytes mean, beyond a record's version."""

import secrets
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

Position = bytes
"""A place in the change feed: `<number>:<random>`. The random half tells a feed from one that was lost and regrown."""

START: Position = b"0:"
LIFE_VERSIONS = 1 << 32
USERS_PER_SCAN = 2000
SNAPSHOT_PIECE_BYTES = 4 << 20  # moved one at a time: Redis's other clients never wait long, and buffers are reused


class Reading(NamedTuple):
    records: list[bytes | None]
    counters: list[int]  # of the users in `counting`
    head: Position  # of the feed: it covers every commit that had returned


class FeedEntry(NamedTuple):
    follows: Position
    position: Position
    change: bytes


class Snapshot(NamedTuple):
    position: Position
    body: bytes | memoryview


def gathered(pieces: Iterable[bytes], size: int) -> memoryview:
    """Up to `size` bytes of the pieces. NumPy asks for huge pages, which fill several times faster."""
    body, end = np.empty(size, np.uint8), 0
    for piece in pieces:
        fitting = np.frombuffer(piece, np.uint8)[: size - end]
        body[end : end + len(fitting)] = fitting
        end += len(fitting)
    return body[:end].data


def number_of(position: Position) -> int:
    return int(position.partition(b":")[0])


def position_suffix() -> bytes:
    return b":" + secrets.token_hex(6).encode()


def unborn_version() -> int:
    """The version to give a missing record. It is random, so that one that was dropped and regrew shows as changed."""
    return secrets.randbits(20) * LIFE_VERSIONS  # Lua's numbers have 53 bits


def follows(held: bytes | None, record: bytes) -> bool:
    """Whether a record's version, which is its first 8 bytes, is one more than the held one's or an unborn one."""
    version = int.from_bytes(record[:8], "little")
    return int.from_bytes(held[:8], "little") + 1 == version if held else version % LIFE_VERSIONS == 1


class Store(ABC):
    """User records by digest, a retrieval counter per user, and a feed of changes with its snapshot.

    Every method may be called from any thread, and raises Unavailable when the store can't be used.
    """

    @abstractmethod
    def read(self, users: Sequence[bytes], counting: Sequence[bytes] = ()) -> Reading:
        """Read records, and add one to each counter in `counting` that was started (the others read as 0)."""

    @abstractmethod
    def start_counters(self, users: Sequence[bytes]) -> list[int]:
        """The users' counters, starting those that are missing at 0."""

    @abstractmethod
    def commit(self, users: Sequence[bytes], records: Sequence[bytes], change: bytes | None) -> bool:
        """Write the records and append the change, or do neither unless each record `follows` the one it replaces."""

    @abstractmethod
    def users(self) -> Iterator[list[bytes]]:
        """Those who have records, some at a time. One may come twice."""

    @abstractmethod
    def expire(self, users: Sequence[bytes], remains: Sequence[bytes]) -> int:
        """For each record that its `remains` follow: replace it, and drop the counter. Returns how many those were.

        Remains that are just a version remove the record.
        """

    @abstractmethod
    def changes(self, after: Position, limit: int) -> list[FeedEntry]:
        """The feed's entries with numbers past `after`, oldest first."""

    @abstractmethod
    def snapshot(self) -> Snapshot | None: ...

    @abstractmethod
    def save_snapshot(self, snapshot: Snapshot) -> None:
        """Unless a later one is stored, keep this one and trim the feed up to the one before it."""

    @abstractmethod
    def backlog(self) -> tuple[int, int]:
        """About how many bytes the feed has gained since the last snapshot, and the size of that snapshot."""

    @abstractmethod
    def clear(self) -> None:
        """Drop all that the log can restore: the records, the feed and its snapshot."""

    @abstractmethod
    def close(self) -> None: ...

    def finish_abandoned(self) -> None:  # noqa: B027
        """Where a commit takes several steps: finish or undo those whose writers have died. To be called regularly."""

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Groups calls so that they are durable together, where the store can."""
        yield
