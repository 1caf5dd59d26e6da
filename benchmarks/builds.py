"""Model builds beside other libraries: `python -m benchmarks.builds [METHOD...]`.

Both sides get the same data, settings and threads (`NUMBA_NUM_THREADS`). Neither is charged for compiling or indexing.
A row counts only if Fyke's Recall@20 on held-out clicks is within 2% of the peer's, or above it.
"""

import dataclasses
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numba
import numpy as np
from msgspec.structs import replace
from rich.console import Console
from rich.table import Table
from scipy import sparse

from benchmarks import build_peers as peers
from fyke.demo.world import World
from fyke_core.indexes import unit_rows
from fyke_core.options.embeddings import DeepWalkOptions, Item2VecOptions, Node2VecOptions
from fyke_core.options.neighbours import ItemCfOptions, SwingOptions
from fyke_core.settings import Settings
from fyke_offline.dataset import Dataset, load_dataset
from fyke_offline.embeddings.fit import finished, fit, history_reader, walk_reader
from fyke_offline.embeddings.walks import item_graph
from fyke_offline.neighbours import itemcf, swing
from fyke_offline.neighbours.table import Rows
from fyke_offline.parallel import silent

K, JUDGED_USERS, TOLERANCE = 20, 4000, 0.02


class Split(NamedTuple):
    data: Dataset
    users: np.ndarray
    answers: np.ndarray  # each of those users' last item, which `data` lacks


class Run(NamedTuple):
    seconds: float
    recall: float


Comparison = tuple[str, Run, Callable[[], Run]]
"""The peer's name, Fyke's run, and the peer's, which raises ImportError if the peer isn't installed."""


def split_world(items: int, users: int, events: int) -> Split:
    data = load_dataset(World(items, users, end=1_700_000_000).rows(events).lazy(), Settings())
    judged = np.flatnonzero(np.diff(data.indptr) > 2)[:JUDGED_USERS]
    last = data.indptr[judged + 1] - 1
    rest = {name: np.delete(getattr(data, name), last) for name in ("items", "likes", "times")}
    indptr = data.indptr - np.searchsorted(last, data.indptr)
    return Split(dataclasses.replace(data, indptr=indptr, **rest), judged, data.items[last])


def timed(build: Callable[[], Any], judge: Callable[[Any], float]) -> Run:
    """With one thread, in CPU seconds, which other work on the machine doesn't add to."""
    clock = time.process_time if numba.get_num_threads() == 1 else time.perf_counter
    started = clock()
    model = build()
    return Run(clock() - started, judge(model))


def recall_of(split: Split, scores_for: Callable[[sparse.csr_array], np.ndarray]) -> float:
    """`scores_for` maps users' histories to their scores for every item."""
    hits, matrix = 0, split.data.matrix()
    for users, answers in zip(np.array_split(split.users, 20), np.array_split(split.answers, 20), strict=True):
        scores = scores_for(matrix[users])
        scores[matrix[users].nonzero()] = -np.inf
        hits += np.sum((scores >= scores[np.arange(len(users)), answers, None]).sum(axis=1) <= K)
    return hits / len(split.users)


def table_recall(split: Split, table: Any) -> float:
    shape = (split.data.item_count,) * 2
    matrix = sparse.csr_array(table[::-1], shape=shape) if isinstance(table, Rows) else sparse.csr_array(table)
    return recall_of(split, lambda histories: (histories @ matrix).toarray())


def vector_recall(split: Split, vectors: np.ndarray) -> float:
    indexed = finished(vectors, split.data.popularity, Item2VecOptions())
    return recall_of(split, lambda histories: (histories @ unit_rows(indexed)) @ indexed.T)


def compare_itemcf() -> Iterator[Comparison]:
    split = split_world(items=100_000, users=100_000, events=4_000_000)
    plain = dict.fromkeys(("user_damping", "shrinkage", "distance_damping", "activity"), 0)
    options = ItemCfOptions(100, target_damping=0.5, normalise=False, backward=1, power=1, **plain)
    build, judge = partial(itemcf.similar_items, split.data, options, silent), partial(table_recall, split)
    build()
    ours, matrix = timed(build, judge), split.data.matrix()
    for name, prepare in {"implicit": peers.implicit_cosine, "similaripy": peers.similaripy_cosine}.items():
        yield name, ours, lambda prepare=prepare: timed(prepare(matrix, options.neighbours), judge)


def compare_swing() -> Iterator[Comparison]:
    split = split_world(items=10_000, users=10_000, events=300_000)
    options = SwingOptions(alpha=1, user_damping=0.5, target_damping=0, normalise=False, self_pairs=False)
    options = replace(options, max_users=split.data.user_count)
    build = partial(swing.similar_items, split.data, options, 0, silent)
    build()

    def judge_peer(model: Any) -> float:
        lists = model.recommend(split.users.tolist(), K, True, False)[0]
        return float(np.mean([answer in items for answer, items in zip(split.answers, lists, strict=True)]))

    ours = timed(build, partial(table_recall, split))
    yield "LibRecommender", ours, lambda: timed(peers.librecommender_swing(split.data.matrix(), options), judge_peer)


def _embedded(split: Split, reader: Callable[[], Any], options: Any) -> Run:
    fit(split.data.item_count, reader(), replace(options, epochs=1), 0, silent)
    return timed(lambda: fit(split.data.item_count, reader(), options, 0, silent), partial(vector_recall, split))


def compare_item2vec() -> Iterator[Comparison]:
    split, options = split_world(items=10_000, users=10_000, events=300_000), Item2VecOptions(window=5)
    data, judge = split.data, partial(vector_recall, split)
    ours = _embedded(split, lambda: history_reader(data, options), options)
    histories = np.split(data.items, data.indptr[1:-1])
    yield "gensim", ours, lambda: timed(peers.gensim(histories, data.item_count, options, options.epochs), judge)


def compare_deepwalk() -> Iterator[Comparison]:
    """gensim is handed its walks; Fyke's time includes making the graph and the walks."""
    split, options = split_world(items=10_000, users=10_000, events=300_000), DeepWalkOptions()
    data, judge = split.data, partial(vector_recall, split)
    ours = _embedded(split, lambda: walk_reader(item_graph(data, options), options), options)
    read, random = walk_reader(item_graph(data, options), options), np.random.default_rng(0)
    corpora = [read(random) for _ in range(options.epochs)]
    walks = [walk for indptr, items in corpora for walk in np.split(items, indptr[1:-1])]
    yield "gensim", ours, lambda: timed(peers.gensim(walks, data.item_count, options, 1), judge)


def compare_node2vec() -> Iterator[Comparison]:
    split, options = split_world(items=10_000, users=10_000, events=300_000), Node2VecOptions()
    ours = _embedded(
        split, lambda: walk_reader(item_graph(split.data, options), options, options.p, options.q), options
    )

    def run_peer() -> Run:
        build, compile_only = peers.pecanpy(item_graph(split.data, options), options)
        compile_only()
        run = timed(build, partial(vector_recall, split))
        return run._replace(seconds=run.seconds - timed(compile_only, lambda walks: 0).seconds)

    yield "PecanPy", ours, run_peer


METHODS = {  # each with the speed-up that it aims for
    "itemcf": (compare_itemcf, 2),
    "swing": (compare_swing, 2),
    "item2vec": (compare_item2vec, 3),
    "deepwalk": (compare_deepwalk, 3),
    "node2vec": (compare_node2vec, 3),
}


def main(methods: list[str] | None = None) -> None:
    table = Table("Method", "Peer", "Fyke s", "Peer s", "Speed-up", "Target", f"Recall@{K}", "Peer's", "Verdict")
    table.title = f"Builds on {numba.get_num_threads()} thread(s)"
    for method in methods or METHODS:
        compare, target = METHODS[method]
        for peer, ours, run_peer in compare():
            try:
                theirs = run_peer()
            except ImportError:
                table.add_row(method, peer, f"{ours.seconds:.2f}", *[""] * 3, f"{ours.recall:.4f}", "", "not installed")
                continue
            ratio = theirs.seconds / ours.seconds
            verdict = "worse" if ours.recall < (1 - TOLERANCE) * theirs.recall else "met" if ratio >= target else "slow"
            times = f"{ours.seconds:.2f}", f"{theirs.seconds:.2f}", f"{ratio:.1f}x", f"{target}x"
            table.add_row(method, peer, *times, f"{ours.recall:.4f}", f"{theirs.recall:.4f}", verdict)
    Console(width=120).print(table)


if __name__ == "__main__":
    if not set(sys.argv[1:]) <= METHODS.keys():
        sys.exit(f"the methods are {', '.join(METHODS)}")
    main(sys.argv[1:])
