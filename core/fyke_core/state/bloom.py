"""The exposure filter: a chain of Bloom filters that grows with the user and expires block by block.

A block has two header words (as uint32: oldest second, newest second, capacity, count) and then its bits. It takes
exposures until it is full or spans a sixth of the window. A chain starts with up to 8 small blocks, which
save memory on the many light users. Later ones grow with the user's rate, so 100,000 exposures need under 100. When
full, a small block errs on 0.05% of items and a large one on 0.003%, which keeps the chain under 1% in all.
"""

from typing import Any

import numpy as np

from fyke_core.kernels import kernel, leaf_kernel, mix
from fyke_core.state.layout import copy_into, whole_seconds, widened

SMALL_BLOCKS, SMALL_CAPACITY = 8, 64
SMALL_BITS, LARGE_BITS = 16, 22  # an item
HASHES = 13
SPANS_PER_WINDOW = 6
OLDEST, NEWEST, CAPACITY, COUNT = range(4)
_SMALL_WORDS = SMALL_CAPACITY * SMALL_BITS // 64
_BITS_AS_BYTES = np.unpackbits(np.arange(256, dtype=np.uint8), bitorder="little").view(np.uint64)


@kernel
def header(blocks: np.ndarray, start: int) -> np.ndarray:
    return blocks[start : start + 2].view(np.uint32)


@kernel
def _bit_words(capacity: int) -> int:
    return (capacity * (SMALL_BITS if capacity <= SMALL_CAPACITY else LARGE_BITS) + 63) // 64


@leaf_kernel
def block_end(blocks: np.ndarray, start: int) -> int:
    return start + 2 + _bit_words(blocks[start + 1] & 0xFFFFFFFF)


@leaf_kernel
def _newest(blocks: np.ndarray, start: int) -> int:
    return (blocks[start] >> 32) & 0xFFFFFFFF


@leaf_kernel
def is_whole(blocks: np.ndarray) -> bool:
    start = 0
    while start + 2 < len(blocks) and blocks[start + 1] & 0xFFFFFFFF > 0:
        start = block_end(blocks, start)
    return start == len(blocks)


@kernel
def _next_hash(state: np.uint64) -> np.uint64:
    """Its upper half picks a bit."""
    return state * np.uint64(0x5851F42D4C957F2D) + np.uint64(0x14057B7EF767814F)


@kernel
def _place(hashed: Any, words: int) -> np.uint64:
    return (np.uint64(hashed) * np.uint64(64 * words)) >> np.uint64(32)


@leaf_kernel
def _probe(blocks: np.ndarray, start: int, end: int, key: int, insert: bool) -> bool:
    """Whether all the key's bits are set, after setting them if `insert`."""
    state, found = mix(key), 1
    for probed in range(1, HASHES + 1):
        state = _next_hash(state)
        bit = np.int64(_place(state >> np.uint64(32), end - start - 2))
        if insert:
            blocks[start + 2 + (bit >> 6)] |= 1 << (bit & 63)
        found &= blocks[np.uint64(start + 2 + (bit >> 6))] >> (bit & 63)
        if probed % 4 == 0 and not found:  # asked after each bit, it would be mispredicted half the time
            return False
    return found == 1


@leaf_kernel
def contains(blocks: np.ndarray, key: int, since: int) -> bool:
    """Whether the item may have been exposed at or after the second `since`."""
    start = 0
    while start < len(blocks):
        end = block_end(blocks, start)
        if _newest(blocks, start) >= since and _probe(blocks, start, end, key, False):
            return True
        start = end
    return False


@kernel
def mark_contained(blocks: np.ndarray, keys: np.ndarray, since: int, marks: np.ndarray) -> None:
    """`contains` for many keys, with no branch that depends on one."""
    if len(blocks) == 0:
        return
    hashes, states = np.empty((HASHES, len(keys)), np.uint32), np.empty(len(keys), np.uint64)
    for i in range(len(keys)):
        states[i] = mix(keys[i])
    for j in range(HASHES):
        for i in range(len(keys)):
            states[i] = _next_hash(states[i])
            hashes[j, i] = states[i] >> np.uint64(32)
    # Small blocks put a key's bits in the same places, so up to eight are laid side by side: a byte for each place.
    places, laid = np.zeros(8 * _SMALL_WORDS, np.uint64), 0
    suspects, start = np.empty(len(keys) + 1, np.uint32), 0
    while start < len(blocks):
        end = block_end(blocks, start)
        if _newest(blocks, start) >= since:
            if end - start - 2 == _SMALL_WORDS and laid < 8:
                for i, byte in enumerate(blocks[start + 2 : end].view(np.uint8)):
                    places[i] |= _BITS_AS_BYTES[byte] << np.uint64(laid)
                laid += 1
            else:
                _sift(blocks[start + 2 : end], hashes, suspects, marks)
        start = end
    holders = places.view(np.uint8)
    for i in range(len(keys) if laid else 0):
        found = np.uint8(0xFF)
        for j in range(HASHES):
            found &= holders[_place(hashes[j, i], _SMALL_WORDS)]
        marks[i] |= found != 0


@leaf_kernel
def _has(bits: np.ndarray, hashed: Any) -> int:
    place = _place(hashed, len(bits))
    return (bits[place >> np.uint64(6)] >> np.int64(place & np.uint64(63))) & 1


@leaf_kernel
def _sift(bits: np.ndarray, hashes: np.ndarray, suspects: np.ndarray, marks: np.ndarray) -> None:
    """Each pair of hashes rules out four fifths of the keys that are left."""
    count = 0
    for i in range(len(marks)):
        suspects[np.uint64(count)] = i
        count += _has(bits, hashes[0, i]) & _has(bits, hashes[1, i])
    for j in range(2, HASHES, 2):
        left, count = count, 0
        for suspect in range(left):
            i = suspects[np.uint64(count)] = suspects[suspect]
            count += _has(bits, hashes[j, i]) & _has(bits, hashes[min(j + 1, HASHES - 1), i])
    for suspect in range(count):
        marks[suspects[suspect]] = True


@kernel
def select(blocks: np.ndarray, newest_from: int, oldest_until: int) -> np.ndarray:
    """A copy of the blocks that hold an exposure between these two seconds."""
    kept, size, start = np.empty_like(blocks), 0, 0
    while start < len(blocks):
        end = block_end(blocks, start)
        if _newest(blocks, start) >= newest_from and header(blocks, start)[OLDEST] <= oldest_until:
            copy_into(kept[size:], blocks[start:end])
            size += end - start
        start = end
    return kept[:size]


@kernel
def add(
    blocks: np.ndarray, keys: np.ndarray, times: np.ndarray, rows: np.ndarray, since: int, window: int, new: np.ndarray
) -> np.ndarray:
    """The filter with these `rows` of exposures added and expired blocks gone. Marks in `new` those that it lacked."""
    blocks = select(blocks, since, 0xFFFFFFFF)
    span = window // SPANS_PER_WINDOW
    for row in rows:
        second = whole_seconds(times[row])
        if second < since or contains(blocks, keys[row], second):
            continue
        start = _open_block(blocks, second, span)
        if start == len(blocks):
            blocks = _with_new_block(blocks, second, span)
        end, fields = block_end(blocks, start), header(blocks, start)
        fields[OLDEST], fields[NEWEST] = min(fields[OLDEST], second), max(fields[NEWEST], second)
        if not _probe(blocks, start, end, keys[row], False):
            _probe(blocks, start, end, keys[row], True)
            fields[COUNT] += 1
            new[row] = True
    return blocks


@leaf_kernel
def _open_block(blocks: np.ndarray, second: int, span: int) -> int:
    """The start of a block with room for an exposure at this time, or else the filter's end."""
    start = 0
    while start < len(blocks):
        oldest, capacity, count = blocks[start] & 0xFFFFFFFF, blocks[start + 1] & 0xFFFFFFFF, blocks[start + 1] >> 32
        if count < capacity and max(_newest(blocks, start), second) - min(oldest, second) <= span:
            break
        start = block_end(blocks, start)
    return start


@kernel
def _with_new_block(blocks: np.ndarray, second: int, span: int) -> np.ndarray:
    count = total = nearby = start = 0
    while start < len(blocks):
        fields = header(blocks, start)
        count, total = count + 1, total + fields[COUNT]
        if fields[OLDEST] - span <= second <= fields[NEWEST] + span // 2:
            nearby += fields[COUNT]
        start = block_end(blocks, start)
    capacity = SMALL_CAPACITY if count < SMALL_BLOCKS else max(SMALL_CAPACITY + 1, nearby // 4, total // 24)
    longer = widened(blocks, start + 2 + _bit_words(capacity))
    fields = header(longer, start)
    fields[OLDEST], fields[NEWEST], fields[CAPACITY] = second, second, capacity
    return longer


@kernel
def fill(blocks: np.ndarray) -> tuple[int, int, int]:
    """How many blocks, exposures and places for them the filter has."""
    count = exposures = capacity = start = 0
    while start < len(blocks):
        fields = header(blocks, start)
        count, exposures, capacity = count + 1, exposures + fields[COUNT], capacity + fields[CAPACITY]
        start = block_end(blocks, start)
    return count, exposures, capacity
