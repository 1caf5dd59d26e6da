"""An entry of the change feed: what one batch of events means for the shared state."""

from typing import Any

import msgspec
import numpy as np
from msgspec import field

from fyke_core.live.seal import sealed, unsealed

FORMAT = 1

# Columns of `Change.touched`.
KEY, FIRST_TIME, LAST_ACTIVE, EXPOSURES = range(4)
TOUCHED_WORDS = 4


class Edit(msgspec.Struct, array_like=True):
    item: str | int  # its key, where a tombstone is all that is left of it
    time: int
    fields: dict[str, Any] | None  # None deletes the item


class Pulls(msgspec.Struct, array_like=True):
    """Gradients for the ID embeddings of items that are newer than the bundle."""

    stamp: int  # of the part that they were computed under
    keys: bytes  # int64 [n]
    vectors: bytes  # float16 [n, dimensions]


class Change(msgspec.Struct, omit_defaults=True):
    applied: float = 0  # epoch seconds
    events: int = 0  # rows of activity, for rates
    newest: int = 0  # time of the latest of them
    ids: list[str] = field(default_factory=list)
    touched: bytes = b""  # int64 [len(ids), TOUCHED_WORDS]; LAST_ACTIVE is -1 without an action
    signals: bytes = b""  # see `transition.Outcome`
    votes: bytes = b""
    contexts: bytes = b""
    backfill: bool = False  # history being imported: contexts are cut short, and the tastes don't learn from it
    edits: list[Edit] = field(default_factory=list)
    pulls: Pulls | None = None
    attributed: list[tuple[str, int]] = field(default_factory=list)  # (request ID, item key) of new actions

    def encode(self) -> bytes:
        return bytes(sealed(self, FORMAT))

    @staticmethod
    def decode(encoded: bytes) -> Change:
        return _DECODER.decode(unsealed(encoded, FORMAT, "an entry of the change feed"))


_DECODER = msgspec.msgpack.Decoder(Change)


def table(encoded: bytes, dtype: type, columns: int) -> np.ndarray:
    return np.frombuffer(bytearray(encoded), dtype).reshape(-1, columns)
