"""One user's record, opened for reading or for the rare edits that aren't worth a kernel."""

from functools import cached_property

import msgspec
import numpy as np

from fyke_core.errors import Damaged
from fyke_core.kernels import kernel, leaf_kernel
from fyke_core.state import barred as barred_set
from fyke_core.state import bloom, layout
from fyke_core.state.layout import whole_seconds
from fyke_core.state.profile import Profile

_DAMAGED = f"a user's record is damaged, or not in format {layout.FORMAT}; `fyke rebuild` restores it from the log"


@kernel
def _is_whole(words: np.ndarray) -> bool:
    return layout.is_whole(words) and bloom.is_whole(layout.sections(words)[4])


@leaf_kernel
def _all_whole(words: np.ndarray, offsets: np.ndarray) -> bool:
    whole = True
    for user in range(len(offsets) - 1):
        whole &= _is_whole(words[offsets[user] : offsets[user + 1]])
    return whole


def joined(records: list[bytes]) -> tuple[np.ndarray, np.ndarray]:
    """Records end to end as words, with their offsets. Raises Damaged unless all are whole."""
    offsets = np.zeros(len(records) + 1, np.int64)
    np.cumsum(list(map(len, records)), out=offsets[1:])
    if (offsets & 7).any():
        raise Damaged(_DAMAGED)
    words = np.frombuffer(bytearray().join(records), np.int64)
    offsets >>= 3
    if not _all_whole(words, offsets):
        raise Damaged(_DAMAGED)
    return words, offsets


def words_of(record: bytes | None) -> np.ndarray:
    """One record as words. Raises Damaged unless it is whole."""
    record = record or layout.EMPTY
    if len(record) % 8 == 0:
        words = np.frombuffer(bytearray(record), np.int64)
        if _is_whole(words):
            return words
    raise Damaged(_DAMAGED)


def embedding_of(words: np.ndarray, stamp: int) -> np.ndarray | None:
    """The online ID embedding as float16, padded to whole words, if it was learned under the part with this stamp."""
    return _embedding_words(words).view(np.float16) if words[layout.EMBEDDING_STAMP] == stamp else None


@kernel
def _embedding_words(words: np.ndarray) -> np.ndarray:
    return layout.sections(words)[6]


def has_moved(record: bytes) -> bool:
    return record[4 * layout.HAS_MOVED : 4 * layout.HAS_MOVED + 1] == b"\1"


class Record:
    def __init__(self, words: np.ndarray) -> None:
        self.header = words[: layout.HEADER_WORDS]
        parts = layout.sections(words)
        self.keys, self.times, self.marks, self.barred, self.exposures, self.cache = parts[:6]
        self._embedding, self._profile = parts[6:]

    @cached_property
    def profile(self) -> Profile:
        try:
            return Profile.decode(self._profile.tobytes())
        except msgspec.DecodeError, UnicodeError:
            raise Damaged(_DAMAGED) from None

    def split(self, time: int) -> Record:
        """Remove and return what happened until `time`, and refuse such events from now on."""
        earlier = Record(words_of(None))
        second, cut = whole_seconds(time), np.searchsorted(self.times, time, "right")
        earlier.keys, earlier.times, earlier.marks = self.keys[:cut], self.times[:cut], self.marks[:cut]
        self.keys, self.times, self.marks = self.keys[cut:], self.times[cut:], self.marks[cut:]
        later = self.barred & barred_set.SECOND_MASK > second
        earlier.barred, self.barred = self.barred[~later], self.barred[later]
        # A Bloom filter can't be divided, so a block from both sides of the time goes to both.
        earlier.exposures = bloom.select(self.exposures, 0, second)
        self.exposures = bloom.select(self.exposures, second + 1, barred_set.SECOND_MASK)
        later = np.repeat(self.cache[1::3] > time, 3)
        earlier.cache, self.cache = self.cache[~later], self.cache[later]
        earlier.profile = self.profile.split(time)
        if self.header[layout.CITY_TIME] <= time:
            for word in (layout.CITY, layout.CITY_TIME):
                earlier.header[word], self.header[word] = self.header[word], 0
        self.header[layout.EMBEDDING_STAMP], self._embedding = 0, self._embedding[:0]
        self.header[layout.ERASED_BEFORE] = time + 1
        return earlier

    def encode(self) -> bytes:
        self.header.view(np.int32)[layout.HAS_MOVED] = bool(self.profile.moves)
        profile = np.frombuffer(bytearray(self.profile.encode()), np.uint8)
        parts = (self.keys, self.times, self.marks, self.barred, self.exposures, self.cache, self._embedding, profile)
        return layout.assemble(self.header, parts).tobytes()
