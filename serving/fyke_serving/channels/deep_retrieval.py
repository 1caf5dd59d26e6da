"""Deep Retrieval: a beam search over paths, then the reranker over those paths' items."""

import numpy as np

from fyke_core.kernels import kernel
from fyke_core.keytable import KeyTable
from fyke_core.towers.beam import beam_search, path_codes
from fyke_core.towers.graph import Graph
from fyke_serving.channels.base import Scored, Source
from fyke_serving.channels.towers import UserEncoder
from fyke_serving.channels.vectors import VectorChannel
from fyke_serving.query import Query

_MAX_BEAM = 1 << 14


class DeepRetrieval(VectorChannel):
    def __init__(self, source: Source) -> None:
        super().__init__(source)
        options, part = source.settings.channels.deep_retrieval, self.part
        self._encoder, self._nodes, self._beam = UserEncoder(part), part.meta["nodes"], options.beam
        self._layers = [Graph(part, f"layer{depth}") for depth in range(part.meta["depth"])]
        self._paths = KeyTable(part.array("path_codes"))
        self._bounds, self._items = part.array("path_bounds"), part.array("path_items")
        self._budget = min(int(options.scored_share * self.index.size), options.max_scored)
        self.candidates(np.zeros(self.index.dimensions, np.float32), 1)  # loads the kernel before the first request

    def vector(self, query: Query) -> np.ndarray:
        history, likes, _ = self._encoder.histories([query])
        return self._encoder.vectors([query], history, likes)[0]

    def search(self, query: Query, vector: np.ndarray, count: int) -> Scored:
        if query.allowed and len(query.allowed.rows) <= max(self._budget, count):
            return super().search(query, vector, count)
        rows, scores = self.index.search_among(vector, self.candidates(vector, count), count)
        return self.catalogue_rows(query.live).take(rows), scores

    def candidates(self, vector: np.ndarray, count: int) -> np.ndarray:
        """The items to rerank, likeliest paths first: up to the budget, or to `count` if that is more."""
        width = self._beam
        while True:
            paths = beam_search(self._layers, vector[None], width)[0][0]
            found = self._paths.rows(path_codes(paths, self._nodes))
            items = _items_on(found, self._bounds, self._items, self.index.size, max(self._budget, count))
            if len(items) >= count or len(paths) < width or width >= _MAX_BEAM:
                return items
            width *= 4


@kernel
def _items_on(paths: np.ndarray, bounds: np.ndarray, items: np.ndarray, catalogue: int, limit: int) -> np.ndarray:
    found, size = np.empty(min(limit, catalogue), np.int32), 0
    is_found = np.zeros(catalogue, np.bool_)
    for path in paths[paths >= 0]:
        for item in items[bounds[path] : bounds[path + 1]]:
            if size < limit and not is_found[item]:
                found[size], is_found[item] = item, True
                size += 1
    return found[:size]
