"""HNSW (Malkov and Yashunin, arXiv 1603.09320): hnswlib builds the graph, and a kernel searches it.

hnswlib's own loader copies the index into each worker and holds the GIL meanwhile; mapped arrays do neither.
"""

from pathlib import Path
from typing import Any

import numba
import numpy as np

from fyke_core.indexes.exact import Found, Index, score_rows
from fyke_core.kernels import kernel, leaf_kernel
from fyke_core.options.index import IndexOptions, Metric
from fyke_core.prefetch import prefetch

_ROWS_PER_BEAM_SLOT = 16  # a search costs about as much as scanning this many rows for each place in its beam


class Hnsw(Index):
    """Link lists hold rows and end in -1s. Row r's list on level l > 0 is `upper[starts[r] + l - 1]`."""

    def __init__(self, folder: Path, metric: Metric, options: IndexOptions) -> None:
        super().__init__(folder, metric, options)
        self._graph = self._array("hnsw_bottom"), self._array("hnsw_upper"), self._array("hnsw_starts")
        self._entry, self._top_level = self._array("hnsw_entry").tolist()

    @staticmethod
    def build(vectors: np.ndarray, metric: Metric, options: IndexOptions) -> dict[str, np.ndarray]:
        import hnswlib

        graph = hnswlib.Index("l2" if metric == "euclidean" else "ip", vectors.shape[1])
        graph.init_index(len(vectors), M=options.links, ef_construction=options.build_beam)
        graph.add_items(vectors, num_threads=numba.get_num_threads())
        return graph_arrays(graph)

    def _approximate(self, vector: np.ndarray, count: int) -> Found | None:
        width = count + self.options.beam
        if width * _ROWS_PER_BEAM_SLOT >= self.size:
            return None
        return _search(
            self.vectors, self.is_euclidean, vector, *self._graph, self._entry, self._top_level, width, count
        )


def graph_arrays(graph: Any) -> dict[str, np.ndarray]:
    """The links of a full hnswlib index, with its node numbers, which depend on thread timing, turned into rows."""
    state = graph.__getstate__()[0]
    nodes = state["data_level0"].view(np.int32).reshape(state["cur_element_count"], -1)
    rows = nodes[:, state["label_offset"] // 4].copy()
    node_of_row = np.argsort(rows)

    def as_rows(lists: np.ndarray) -> np.ndarray:
        """Each of hnswlib's lists is its length and then its slots."""
        is_used = np.arange(lists.shape[1] - 1) < lists[:, :1]
        return np.where(is_used, rows.take(lists[:, 1:], mode="clip"), np.int32(-1))

    levels = state["element_levels"]
    return {
        "hnsw_bottom": as_rows(nodes[node_of_row, : state["max_M0"] + 1]),
        "hnsw_upper": as_rows(state["link_lists"].view(np.int32).reshape(-1, state["max_M"] + 1)),
        "hnsw_starts": (np.cumsum(levels) - levels)[node_of_row].astype(np.int32),
        "hnsw_entry": np.array([rows[state["enterpoint_node"]], state["max_level"]]),
    }


@kernel
def _search(
    vectors: np.ndarray,
    is_euclidean: bool,
    vector: np.ndarray,
    bottom: np.ndarray,
    upper: np.ndarray,
    starts: np.ndarray,
    entry: int,
    top_level: int,
    width: int,
    count: int,
) -> Found:
    links = bottom.shape[1]
    rows, scores = np.empty(links, np.int32), np.empty(links, np.float32)
    rows[0] = _descend(vectors, is_euclidean, vector, upper, starts, entry, top_level)
    visited = np.zeros(len(vectors) // 64 + 1, np.int64)
    visited[rows[0] >> 6] = 1 << (rows[0] & 63)
    # The beam is sorted, best first. An entry packs the score's rank, the row, and whether its links were followed.
    beam = np.empty(width, np.int64)
    bits = scores.view(np.int32)
    size, cursor, pending = 0, 0, 1
    while True:
        score_rows(vectors, is_euclidean, vector, rows, pending, scores)
        for i in range(pending):
            packed = (~_ordered(bits[i]) << 32) | (rows[i] << 1)
            if size < width or packed < beam[size - 1]:
                size = min(size + 1, width)
                cursor = min(cursor, _insert(beam, size, packed))
                prefetch(bottom, rows[i] * links)
                prefetch(bottom, rows[i] * links + links // 2)
        while cursor < size and beam[cursor] & 1:
            cursor += 1
        if cursor == size:
            break
        row = (beam[cursor] & 0xFFFFFFFF) >> 1
        beam[cursor] |= 1
        pending = 0
        for slot in range(links):
            linked = bottom[row, slot]
            if linked < 0:
                break
            rows[pending] = linked  # kept only if unvisited; a branch here would be mispredicted half the time
            pending += 1 - ((visited[linked >> 6] >> (linked & 63)) & 1)
            visited[linked >> 6] |= 1 << (linked & 63)
    found_rows, found_bits = np.empty(min(count, size), np.int32), np.empty(min(count, size), np.int32)
    for i in range(len(found_rows)):
        found_rows[i], found_bits[i] = (beam[i] & 0xFFFFFFFF) >> 1, _ordered(~(beam[i] >> 32))
    return found_rows, found_bits.view(np.float32)


@kernel
def _descend(
    vectors: np.ndarray,
    is_euclidean: bool,
    vector: np.ndarray,
    upper: np.ndarray,
    starts: np.ndarray,
    row: int,
    level: int,
) -> int:
    """Walk greedily through the upper levels to the row where the beam search starts."""
    rows, scores = np.empty(upper.shape[1] + 1, np.int32), np.empty(upper.shape[1] + 1, np.float32)
    while level > 0:
        rows[0], size = row, 1
        for linked in upper[starts[row] + level - 1]:
            rows[size] = linked
            size += linked >= 0
        score_rows(vectors, is_euclidean, vector, rows, size, scores)
        best = 0
        for i in range(size):
            if scores[i] > scores[best]:
                best = i
        row = rows[best]
        level -= best == 0
    return row


@kernel
def _ordered(bits: Any) -> Any:
    """Maps a float32's bits to an integer that sorts as the float does, and back."""
    return np.int64(bits) ^ ((np.int64(bits) >> 31) & 0x7FFFFFFF)


@leaf_kernel
def _insert(beam: np.ndarray, size: int, packed: int) -> int:
    """Put an entry in its place among the first `size`, over the last of them. Returns the place."""
    place = 0
    for i in range(size - 1):  # counting in SIMD beats a binary search's mispredictions
        place += beam[i] < packed
    for back in range(size - 1 - place):
        beam[np.uint64(size - 1 - back)] = beam[np.uint64(size - 2 - back)]
    beam[place] = packed
    return place
