"""The bytes of a user's record: a header and six sections, all in little-endian 64-bit words.

| Section   | Holds |
|-----------|-------|
| history   | The last n (item, action) entries, oldest first: their keys, then times, then 32-bit marks |
| barred    | Disliked items, and consumed ones that left the history (see `barred`) |
| exposures | Bloom filter blocks (see `bloom`) |
| cache     | Three words an entry (see `cache`) |
| embedding | The online ID embedding, as float16 |
| profile   | MessagePack (see `profile`) |
"""

import numpy as np

from fyke_core.kernels import kernel, leaf_kernel

FORMAT = 1

# Header words. The store compares VERSION before it writes.
VERSION, ERASED_BEFORE, CITY, CITY_TIME, EMBEDDING_STAMP = 0, 5, 6, 7, 8
HEADER_WORDS = 9

# Header fields of 32 bits, by their index in an int32 view.
FORMAT_FIELD, HISTORY_ENTRIES, BARRED_WORDS, BLOOM_WORDS, CACHE_WORDS, EMBEDDING_WORDS, PROFILE_BYTES = range(2, 9)
HAS_MOVED = 9  # whether a `merge_user` sends this user's earlier events elsewhere

EMPTY = np.array([0, 0, FORMAT] + [0] * (2 * HEADER_WORDS - 3), "<i4").tobytes()

Sections = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]
"""History keys, times and marks; barred; exposures; cache; embedding; profile."""


@leaf_kernel
def is_whole(words: np.ndarray) -> bool:
    """Whether the header is ours and its sizes add up. Kernels don't check bounds, so this comes first."""
    if len(words) < HEADER_WORDS:
        return False
    fields = words[:HEADER_WORDS].view(np.int32)
    for field in range(HISTORY_ENTRIES, PROFILE_BYTES + 1):
        if fields[field] < 0:
            return False
    return fields[FORMAT_FIELD] == FORMAT and fields[CACHE_WORDS] % 3 == 0 and _bounds(words)[-1] == len(words)


@leaf_kernel
def _bounds(words: np.ndarray) -> tuple[int, int, int, int, int, int, int, int]:
    fields = words[:HEADER_WORDS].view(np.int32)
    entries = fields[HISTORY_ENTRIES]
    times = HEADER_WORDS + entries
    marks = times + entries
    barred = marks + (entries + 1) // 2
    bloom = barred + fields[BARRED_WORDS]
    cache = bloom + fields[BLOOM_WORDS]
    embedding = cache + fields[CACHE_WORDS]
    profile = embedding + fields[EMBEDDING_WORDS]
    return times, marks, barred, bloom, cache, embedding, profile, profile + (fields[PROFILE_BYTES] + 7) // 8


@kernel
def sections(words: np.ndarray) -> Sections:
    """Views of a whole record's sections."""
    times, marks, barred, bloom, cache, embedding, profile, end = _bounds(words)
    return (
        words[HEADER_WORDS:times],
        words[times:marks],
        words[marks:barred].view(np.int32)[: times - HEADER_WORDS],
        words[barred:bloom],
        words[bloom:cache],
        words[cache:embedding],
        words[embedding:profile],
        words[profile:end].view(np.uint8)[: words[:HEADER_WORDS].view(np.int32)[PROFILE_BYTES]],
    )


@kernel
def assemble(header: np.ndarray, parts: Sections) -> np.ndarray:
    """A record with these sections, and the rest of its header as given."""
    header = header[:HEADER_WORDS].copy()
    words = np.zeros(_measure(header, parts), np.int64)
    _lay_out(words, header, parts)
    return words


@leaf_kernel
def _measure(header: np.ndarray, parts: Sections) -> int:
    """Write the sections' sizes in the header, and return the record's."""
    keys, _, _, barred, bloom, cache, embedding, profile = parts
    fields = header.view(np.int32)
    fields[HISTORY_ENTRIES], fields[BARRED_WORDS], fields[BLOOM_WORDS] = len(keys), len(barred), len(bloom)
    fields[CACHE_WORDS], fields[EMBEDDING_WORDS], fields[PROFILE_BYTES] = len(cache), len(embedding), len(profile)
    return _bounds(header)[-1]


@leaf_kernel
def _lay_out(words: np.ndarray, header: np.ndarray, parts: Sections) -> None:
    times, marks, barred, bloom, cache, embedding, profile, _ = _bounds(header)
    copy_into(words, header)
    copy_into(words[HEADER_WORDS:], parts[0])
    copy_into(words[times:], parts[1])
    copy_into(words[marks:].view(np.int32), parts[2])
    copy_into(words[barred:], parts[3])
    copy_into(words[bloom:], parts[4])
    copy_into(words[cache:], parts[5])
    copy_into(words[embedding:], parts[6])
    copy_into(words[profile:].view(np.uint8), parts[7])


@leaf_kernel
def copy_into(target: np.ndarray, values: np.ndarray) -> None:
    """As `target[:len(values)] = values`, which Numba both compiles and runs far more slowly."""
    for i in range(len(values)):
        target[i] = values[i]


@kernel
def widened(values: np.ndarray, size: int) -> np.ndarray:
    """A copy padded with zeros."""
    wider = np.zeros(size, values.dtype)
    copy_into(wider, values)
    return wider


@kernel
def whole_seconds(time: int) -> int:
    """Nanoseconds rounded up, so that a window never closes early."""
    return (time + 999_999_999) // 1_000_000_000
