"""A vector channel on each index, beside a bare hnswlib query: `python -m benchmarks.vectors [ITEMS]`.

hnswlib gets the same settings and builds its own graph. A stall is the longest that another thread waits for the
GIL while an index loads.
"""

import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import hnswlib
import numba
import numpy as np
from rich.console import Console
from rich.table import Table

from fyke_core.api import RecallRequest
from fyke_core.bundle import Part, PartWriter
from fyke_core.indexes import build_index, unit_rows
from fyke_core.live import change
from fyke_core.live.replica import Live
from fyke_core.options.index import IndexOptions
from fyke_core.settings import Settings
from fyke_core.state.record import words_of
from fyke_serving.channels.base import Source
from fyke_serving.channels.vectors import VectorChannel
from fyke_serving.query import Query

DIMENSIONS, COUNT, QUERIES, ROUNDS = 64, 200, 300, 5

Search = Callable[[int], np.ndarray]
"""From a query's number to the rows found."""


class Contender(NamedTuple):
    name: str
    build_seconds: float
    stall_seconds: float
    search: Search


def embedding_like(size: int, seed: int) -> np.ndarray:
    """Unit vectors in overlapping clusters, whose variance falls off by direction as learned ones' does."""
    random = np.random.default_rng(seed)
    centres = np.random.default_rng(0).standard_normal((1000, DIMENSIONS), np.float32)
    points = centres[random.integers(len(centres), size=size)] + random.standard_normal((size, DIMENSIONS), np.float32)
    return unit_rows(points / np.sqrt(np.arange(1, DIMENSIONS + 1, dtype=np.float32)))


def with_stall(load: Callable[[], Any]) -> tuple[Any, float]:
    with ThreadPoolExecutor(1) as pool:
        ticks, loading = [time.perf_counter()], pool.submit(load)
        while len(ticks) == 1 or not loading.done():
            time.sleep(0.001)
            ticks.append(time.perf_counter())
    return loading.result(), float(np.diff(ticks).max())


def bare_hnswlib(vectors: np.ndarray, queries: np.ndarray, folder: Path) -> Contender:
    options, started, path = IndexOptions(), time.perf_counter(), str(folder / "hnswlib")
    built, graph = hnswlib.Index("cosine", DIMENSIONS), hnswlib.Index("cosine", DIMENSIONS)
    built.init_index(len(vectors), M=options.links, ef_construction=options.build_beam)
    built.add_items(vectors, num_threads=numba.get_num_threads())
    built.save_index(path)
    seconds, stall = time.perf_counter() - started, with_stall(lambda: graph.load_index(path))[1]
    graph.set_ef(COUNT + options.beam)
    return Contender("bare hnswlib", seconds, stall, lambda n: graph.knn_query(queries[n], COUNT, num_threads=1)[0][0])


def fyke_channel(kind: Any, vectors: np.ndarray, queries: np.ndarray, folder: Path) -> Contender:
    class Given(VectorChannel):
        def vector(self, query: Query) -> np.ndarray:
            return queries[query.user_key]

    keys, settings, started = np.arange(1, len(vectors) + 1), Settings(), time.perf_counter()
    out = PartWriter(folder / kind)
    out.save(keys=keys)
    build_index(vectors, "cosine", IndexOptions(kind=kind), out.folder)
    seconds, part = time.perf_counter() - started, out.finish({})
    Given(Source(kind, settings, part))  # a worker that swaps bundles has its kernels already
    channel, stall = with_stall(lambda: Given(Source(kind, settings, Part(part.folder, part.info))))

    live, touched = Live(settings), np.zeros((len(keys), change.TOUCHED_WORDS), np.int64)
    touched[:, change.KEY] = keys
    live.catalogue.touch([""] * len(keys), touched)  # in order, so catalogue rows are the vectors' rows
    request, words, seeds = RecallRequest(), words_of(None), (keys[:0], np.empty(0, np.float32), keys[:0])

    def search(number: int) -> np.ndarray:
        return channel.retrieve(Query(request, live, 0, number, words, seeds, 0, lambda users: seeds), COUNT)[0]

    return Contender(f"Fyke, {kind}", seconds, stall, search)


def seconds_each(search: Search) -> float:
    started = time.thread_time()
    for number in range(QUERIES):
        search(number)
    return (time.thread_time() - started) / QUERIES


def main(items: int = 100_000) -> None:
    vectors, queries = embedding_like(items, 1), embedding_like(QUERIES, 2)
    truths = [np.argpartition(vectors @ query, -COUNT)[-COUNT:].copy() for query in queries]
    table = Table("Search", "Build s", "Load stall ms", "Query µs", "Of hnswlib's", "Recall")
    table.title = f"Top {COUNT} of {items:,} x {DIMENSIONS}; target: within 1.5x at recall 0.95"
    with tempfile.TemporaryDirectory() as folder:
        contenders = [bare_hnswlib(vectors, queries, Path(folder))]
        contenders += [fyke_channel(kind, vectors, queries, Path(folder)) for kind in ("hnsw", "ivf", "lsh", "exact")]
        times = np.median([[seconds_each(contender.search) for contender in contenders] for _ in range(ROUNDS)], axis=0)
        for (name, build, stall, search), seconds in zip(contenders, times, strict=True):
            recall = np.mean([np.isin(truth, search(number)) for number, truth in enumerate(truths)])
            costs = f"{build:.1f}", f"{stall * 1e3:.0f}", f"{seconds * 1e6:.0f}", f"{seconds / times[0]:.2f}x"
            table.add_row(name, *costs, f"{recall:.3f}")
    Console(width=120).print(table)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:2]))
