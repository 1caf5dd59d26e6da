"""Drops the state of users who have been idle for `idle_user_days`.

A sweep, not a time-to-live: it follows the present setting on every store, and can leave a deletion's tombstone.
"""

from contextlib import suppress

from fyke_core.errors import Damaged
from fyke_core.settings import Settings
from fyke_core.state import layout
from fyke_core.state.record import Record, words_of
from fyke_core.stores.base import Store
from fyke_core.times import DAY, SECOND
from fyke_stream.accounts import NOWHERE


def expire_idle_users(store: Store, settings: Settings, now: float) -> int:
    """Returns how many there were. A user whose record changes meanwhile stays."""
    if settings.idle_user_days is None:
        return 0
    cutoff, expired = int(max(now * SECOND - settings.idle_user_days * DAY, 0)), 0
    for users in store.users():
        idle = {}
        for user, record in zip(users, store.read(users).records, strict=True):
            with suppress(Damaged):  # nothing tells its age
                if record and (remains := _remains(record, cutoff)):
                    idle[user] = remains
        if idle:
            expired += store.expire(list(idle), list(idle.values()))
    return expired


def _remains(encoded: bytes, cutoff: int) -> bytes | None:
    """What `Store.expire` should leave of a record, or None if it stays as it is."""
    record = Record(words_of(encoded))
    if len(record.times) and record.times[-1] > cutoff:  # settles most users, without decoding the profile
        return None
    tombstone, moves = Record(words_of(None)), record.profile.moves
    tombstone.header[layout.VERSION] = record.header[layout.VERSION] + 1
    tombstone.header[layout.ERASED_BEFORE], tombstone.profile.moves = record.header[layout.ERASED_BEFORE], moves
    record.split(cutoff)
    record.profile.moves = [move for move in moves if move[0] > cutoff]
    if record.profile.encode() or record.header[layout.CITY]:
        return None
    if len(record.barred) or len(record.exposures) or len(record.cache):
        return None
    was_deleted = any(account == NOWHERE for _, account in moves) if moves else tombstone.header[layout.ERASED_BEFORE]
    remains = tombstone.encode()
    if not was_deleted:
        return remains[:8]
    return None if remains[8:] == encoded[8:] else remains
