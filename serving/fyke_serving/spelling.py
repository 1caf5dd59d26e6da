"""Writes a ranking as JSON straight from its arrays. Making an object of each item would cost as much as the recall."""

from functools import lru_cache

import msgspec
import numpy as np

from fyke_core.arrays import grown
from fyke_core.kernels import leaf_kernel
from fyke_core.live.catalogue import Catalogue
from fyke_core.prefetch import prefetch
from fyke_serving.pipeline import Pipeline, Ranking
from fyke_serving.present import decimal_places

_OPEN, _SCORE, _CHANNELS = (np.frombuffer(text, np.uint8) for text in (b'{"id":', b',"score":', b',"channels":['))
_ITEM_BYTES = len(_OPEN) + len(_SCORE) + len(_CHANNELS) + 32  # without its ID and channels
_MISSING, _UNSPELLABLE = -1, -2


class Speller:
    """Keeps the JSON of the IDs that it has met. A row's ID never changes while it can be served."""

    def __init__(self) -> None:
        self._catalogue: Catalogue | None = None
        self._output = np.empty(0, np.uint8)

    def items(self, ranking: Ranking, pipeline: Pipeline) -> msgspec.Raw | None:
        """The JSON of what `items_of` gives without `fields` or `explain`; None if a score is out of the ordinary."""
        catalogue, names = pipeline.query.live.catalogue, _names(tuple(pipeline.lists))
        if catalogue is not self._catalogue:
            self._catalogue, self._used, self._longest = catalogue, 0, 0
            self._text, self._spans = np.empty(0, np.uint8), np.zeros((0, 2), np.int64)
        while True:
            room = 2 + len(ranking.rows) * (_ITEM_BYTES + self._longest + len(names[0]))
            if len(self._output) < room:
                self._output = np.empty(room, np.uint8)
            size = _write(self._output, *ranking, self._text, self._spans, *names)
            if size != _MISSING:
                return None if size == _UNSPELLABLE else msgspec.Raw(self._output[:size].tobytes())
            self._learn(catalogue, ranking.rows)

    def _learn(self, catalogue: Catalogue, rows: np.ndarray) -> None:
        self._spans = grown(self._spans, catalogue.size)
        rows = rows[self._spans[rows, 1] == 0]
        spelled = [msgspec.json.encode(catalogue.ids[row]) for row in rows.tolist()]
        lengths = np.array(list(map(len, spelled)))
        ends = self._used + lengths.cumsum()
        self._spans[rows, 0], self._spans[rows, 1] = ends - lengths, ends
        self._text = grown(self._text, ends[-1])
        self._text[self._used : ends[-1]] = np.frombuffer(b"".join(spelled), np.uint8)
        self._used, self._longest = int(ends[-1]), max(self._longest, int(lengths.max()))


@lru_cache(maxsize=256)
def _names(channels: tuple[str, ...]) -> tuple[np.ndarray, np.ndarray]:
    """Each name as JSON with a comma after it, and their offsets."""
    spelled = [msgspec.json.encode(name) + b"," for name in channels]
    return np.frombuffer(bytearray().join(spelled), np.uint8), np.cumsum([0, *map(len, spelled)])


@leaf_kernel
def _write(
    output: np.ndarray,
    rows: np.ndarray,
    scores: np.ndarray,
    masks: np.ndarray,
    text: np.ndarray,
    spans: np.ndarray,
    names: np.ndarray,
    offsets: np.ndarray,
) -> int:
    """Returns how many bytes it wrote, or why it couldn't."""
    places = decimal_places(scores)
    scale = 10.0**places
    for i, row in enumerate(rows):  # a loop of its own, so that the cache misses overlap
        if row >= len(spans) or spans[row, 1] == 0:
            return _MISSING
        if not abs(scores[i] * scale) < 1e15:
            return _UNSPELLABLE
        prefetch(text, spans[row, 0])
    output[0], size = ord("["), 1
    for i, row in enumerate(rows):
        size = _copy(output, size, _OPEN, 0, len(_OPEN))
        size = _copy(output, size, text, spans[row, 0], spans[row, 1])
        size = _copy(output, size, _SCORE, 0, len(_SCORE))
        size = _decimal(output, size, int(np.rint(scores[i] * scale)), places)
        size = _copy(output, size, _CHANNELS, 0, len(_CHANNELS))
        for channel in range(len(offsets) - 1):
            if masks[i] >> channel & 1:
                size = _copy(output, size, names, offsets[channel], offsets[channel + 1])
        size -= masks[i] != 0  # the last comma
        output[size], output[size + 1], output[size + 2] = ord("]"), ord("}"), ord(",")
        size += 3
    size -= len(rows) > 0
    output[size] = ord("]")
    return size + 1


@leaf_kernel
def _copy(output: np.ndarray, size: int, source: np.ndarray, begin: int, end: int) -> int:
    for i in range(end - begin):
        output[np.uint64(size + i)] = source[np.uint64(begin + i)]
    return size + end - begin


@leaf_kernel
def _decimal(output: np.ndarray, size: int, units: int, places: int) -> int:
    """Writes `units / 10 ** places` with all its places, and at least one."""
    if places == 0:
        units, places = units * 10, 1
    output[size] = ord("-")
    size += units < 0
    ten, digits = np.uint64(10), 0
    rest = left = np.uint64(abs(units))
    while left:
        left, digits = left // ten, digits + 1
    end = size + max(digits, places + 1) + 1
    for at in range(end - 1, size - 1, -1):
        if at == end - 1 - places:
            output[np.uint64(at)] = ord(".")
        else:
            output[np.uint64(at)], rest = np.uint64(ord("0")) + rest % ten, rest // ten
    return end
