"""The item graph and its random walks, first-order (DeepWalk) or second-order (node2vec)."""

from typing import NamedTuple

import numpy as np

from fyke_core.kernels import kernel
from fyke_core.options.embeddings import DeepWalkOptions
from fyke_offline.dataset import Dataset
from fyke_offline.embeddings.corpus import Corpus, draw
from fyke_offline.parallel import LOCAL, Pool

_FINE = 1 << 24  # steps in a random share


class Graph(NamedTuple):
    """Item i links to the sorted `targets[indptr[i]:indptr[i + 1]]`.

    An edge is listed once for each unit of its weight, so an even draw steps in proportion to weight.
    """

    indptr: np.ndarray  # int64
    targets: np.ndarray  # int32


def item_graph(data: Dataset, options: DeepWalkOptions, extra_edges: np.ndarray | None = None) -> Graph:
    """Links each user's consecutive items; both ways where their times are equal, as are `extra_edges` (n by 2)."""
    firsts = np.flatnonzero(data.users[1:] == data.users[:-1])
    edges = np.column_stack((data.items[firsts], data.items[firsts + 1]))
    two_way = edges[data.times[firsts] == data.times[firsts + 1]] if options.directed else edges
    extra = edges[:0] if extra_edges is None else extra_edges
    edges = np.concatenate((edges, two_way[:, ::-1], extra, extra[:, ::-1]))
    packed = (edges[:, 0].astype(np.int64) << 32) | edges[:, 1]
    packed = np.sort(packed) if options.weighted else np.unique(packed)
    return Graph(np.searchsorted(packed, np.arange(data.item_count + 1) << 32), packed.astype(np.int32))


def random_walks(
    graph: Graph, starts: np.ndarray, length: int, p: float, q: float, seed: int, pool: Pool = LOCAL
) -> Corpus:
    """One walk from each start. It ends early at an item with no way on."""

    def walked(begin: int, end: int) -> np.ndarray:
        walks = np.full((end - begin, length), -1, np.int32)
        walks[:, 0] = starts[begin:end]
        _walk(graph, walks, 1 / p, 1 / q, seed + (begin << 32))
        return walks

    # A span seeds its walks, so a cluster is given the spans that this machine would take.
    walks = np.concatenate(list(pool.map(walked, LOCAL.span_edges(len(starts)))))
    is_step = walks >= 0
    return Corpus(np.concatenate(([0], np.cumsum(is_step.sum(axis=1)))), walks[is_step])


@kernel
def _walk(graph: Graph, walks: np.ndarray, back: float, away: float, counter: int) -> None:
    """Draws a step by weight and accepts it in proportion to its bias, which needs no table for each edge."""
    indptr, targets = graph
    highest = max(back, away, 1.0)
    for step in range(1, walks.shape[1]):  # walks advance side by side, so that their cache misses overlap
        for walk in range(len(walks)):
            item = walks[walk, step - 1]
            while item >= 0 and indptr[item + 1] > indptr[item]:
                counter += 2
                target = targets[indptr[item] + draw(counter, indptr[item + 1] - indptr[item])]
                needed, bias = highest * draw(counter + 1, _FINE) / _FINE, highest
                if step > 1:
                    previous = walks[walk, step - 2]
                    if target == previous:
                        bias = back
                    elif min(away, 1.0) <= needed < max(away, 1.0):  # otherwise either answer has the same outcome
                        bias = 1.0 if _links(graph, previous, target) else away
                    else:
                        bias = away
                if needed < bias:
                    walks[walk, step] = target
                    break


@kernel
def _links(graph: Graph, source: int, target: int) -> bool:
    """Whether an item that has edges has this one."""
    low, size = graph.indptr[source], graph.indptr[source + 1] - graph.indptr[source]
    while size > 1:
        low += (size // 2) * (graph.targets[low + size // 2] <= target)
        size -= size // 2
    return graph.targets[low] == target
