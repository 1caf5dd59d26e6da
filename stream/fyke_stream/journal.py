"""Embedded mode's way into the log. Events are journalled in the transaction that applies them, then moved in bulk."""

import msgspec

from fyke_core.events import Event, WireEvent
from fyke_core.stores.sqlite import SqliteStore

ENTRIES_AT_ONCE = 100
ROWS_PER_FILE = 200_000
_DECODER = msgspec.msgpack.Decoder(list[WireEvent])


def append(store: SqliteStore, events: list[Event]) -> None:
    store.append_journal(msgspec.msgpack.encode(events))


def move_to_log(store: SqliteStore, data: str) -> None:
    """A crash, or two processes doing this at once, only repeats rows, which the log drops on reading."""
    while entries := store.journal(0, ENTRIES_AT_ONCE):
        from fyke_core.log import Log, to_frame  # Polars is slow to import, and often there is nothing to move

        events: list[Event] = []
        while entries:
            events += [event for _, encoded in entries for event in _DECODER.decode(encoded)]
            last = entries[-1][0]
            entries = store.journal(last, ENTRIES_AT_ONCE) if len(events) < ROWS_PER_FILE else []
        Log(data).append(to_frame(events))
        store.trim_journal(last)
        if len(events) < ROWS_PER_FILE:  # under steady writes the journal is never empty
            return
