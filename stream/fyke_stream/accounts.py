"""The rare events that edit a user's record directly: profile changes, deletion and merging."""

from dataclasses import replace

import numpy as np

from fyke_core.ids import user_digest
from fyke_core.state import barred, layout
from fyke_core.state.profile import Profile
from fyke_core.state.record import Record, has_moved, words_of
from fyke_core.state.transition import CITY, MOVED_ACTION, RANKED, Activity
from fyke_core.stores.base import Store, unborn_version
from fyke_stream.batch import Batch

MAX_MOVES = 16  # merges remembered for one guest
MAX_HOPS = 8  # of one event, through accounts that were merged in turn
NOWHERE = b""  # the account of a move that is really a deletion


def records_to_edit(store: Store, users: list[bytes]) -> list[bytes]:
    """The users' records, with empty ones for those who have none."""
    unborn = unborn_version().to_bytes(8, "little") + layout.EMPTY[8:]
    return [record or unborn for record in store.read(users).records]


class Accounts:
    """Edits the records of one attempt at a batch, reading those of further users as merges bring them in."""

    def __init__(self, store: Store, batch: Batch, records: list[bytes]) -> None:
        self._store, self._batch = store, batch
        self._digests, self._records = list(batch.digests), list(records)
        self._positions = {digest: user for user, digest in enumerate(self._digests)}
        self._opened: dict[int, Record] = {}
        self._moved: list[tuple[int, int, np.ndarray, np.ndarray, np.ndarray]] = []  # user, kind, keys, times, marks

    def settle(self) -> tuple[Batch, list[bytes], set[int]]:
        """The activity left to apply, with each row at its account; the records; and the users whose were edited."""
        for user, event in sorted(self._batch.rare, key=lambda pair: (pair[1].ts, pair[1].type == "delete_user")):
            if event.type == "delete_user":
                self._cut(user, event.ts, NOWHERE)
            elif event.type == "merge_user":
                if event.source != event.user:
                    guest = self._position(user_digest(event.source))
                    self._absorb(self._account(user, event.ts), self._cut(guest, event.ts, self._digests[user]))
            else:
                self._update(self._account(user, event.ts), Profile.of(event))
        batch = self._rerouted()
        encoded = {user: record.encode() for user, record in self._opened.items()}
        edited = {user for user, record in encoded.items() if record != self._records[user]}
        return batch, [encoded.get(user, record) for user, record in enumerate(self._records)], edited

    def _position(self, digest: bytes) -> int:
        if digest not in self._positions:
            self._positions[digest] = len(self._digests)
            self._digests.append(digest)
            self._records += records_to_edit(self._store, [digest])
        return self._positions[digest]

    def _open(self, user: int) -> Record:
        if user not in self._opened:
            self._opened[user] = Record(words_of(self._records[user]))
        return self._opened[user]

    def _account(self, user: int, time: int) -> int:
        """Whose record an event of this user belongs in, given the merges that came after it."""
        for _ in range(MAX_HOPS):
            move = next((move for move in self._open(user).profile.moves if move[0] >= time), None)
            if move is None or move[1] == NOWHERE:
                break
            user, time = self._position(move[1]), move[0] + 1
        return user

    def _update(self, user: int, profile: Profile) -> None:
        record = self._open(user)
        if erased_before := int(record.header[layout.ERASED_BEFORE]):
            profile.split(erased_before - 1)
        record.profile.merge(profile)

    def _cut(self, user: int, time: int, account: bytes) -> Record:
        """Take what the user did until `time` out of their record, and send such events to `account` from now on."""
        record = self._open(user)
        moves, erased = set(record.profile.moves), int(record.header[layout.ERASED_BEFORE]) - 1
        if account != NOWHERE and not moves and erased >= 0:
            moves.add((erased, NOWHERE))
        if account != NOWHERE or moves:
            record.profile.moves = sorted({*moves, (time, account)})[-MAX_MOVES:]
        return record.split(time) if time > erased else Record(words_of(None))

    def _absorb(self, user: int, guest: Record) -> None:
        record = self._open(user)
        record.barred = barred.union(record.barred, guest.barred)
        record.exposures = np.concatenate((record.exposures, guest.exposures))
        self._update(user, guest.profile)
        self._moved.append((user, MOVED_ACTION, guest.keys, guest.times, guest.marks))
        self._moved.append((user, RANKED, guest.cache[::3], guest.cache[1::3], guest.cache[2::3] & 0xFFFF))
        if guest.header[layout.CITY]:
            city, time = guest.header[[layout.CITY]], guest.header[[layout.CITY_TIME]]
            self._moved.append((user, CITY, city, time, np.zeros(1, np.int32)))

    def _rerouted(self) -> Batch:
        pieces = [self._batch.rows]
        for user, kind, keys, times, marks in self._moved:
            users, kinds = np.full(len(keys), user, np.int32), np.full(len(keys), kind, np.int32)
            pieces.append(Activity(users, kinds, keys, times, marks.astype(np.int32)))
        rows = Activity(*map(np.concatenate, zip(*pieces, strict=True)))
        movers = [
            user
            for user, record in enumerate(self._records)
            if (self._opened[user].profile.moves if user in self._opened else has_moved(record))
        ]
        for row in np.flatnonzero(np.isin(self._batch.rows.users, movers)):
            rows.users[row] = self._account(int(rows.users[row]), int(rows.times[row]))
        named = np.concatenate((self._batch.named, np.full(len(rows.users) - len(self._batch.named), -1)))
        batch = replace(self._batch, digests=self._digests, rows=rows, named=named)
        batch.sort()
        return batch
