import ast
import re
from pathlib import Path

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from fyke_core import geohash
from fyke_core.kernels import best_first
from fyke_core.keytable import KeyTable
from fyke_core.live.clock import EventClock
from fyke_core.live.pairs import PairCounts, shares_of
from fyke_core.live.postings import Postings
from fyke_core.times import HOUR

NUMBERS = {"None", "Any", "bool", "int", "float", "np", "uint64", "float32", "tuple"}
quick = settings(derandomize=True, max_examples=100, deadline=None)


@quick
@given(st.lists(st.floats(width=32, allow_nan=False) | st.sampled_from([1.0, 2.0]), max_size=300), st.integers(0, 400))
def test_best_first_is_a_stable_sort_cut_short(values, count):
    scores = np.array(values, np.float32) + np.float32(0)
    assert best_first(scores, count).tolist() == np.argsort(-scores, kind="stable")[:count].tolist()


@quick
@given(st.lists(st.lists(st.integers(-(2**63), 2**63 - 1) | st.integers(0, 9), max_size=40), max_size=5))
def test_a_key_table_numbers_keys_as_a_dict_would(batches):
    table, rows = KeyTable(), {}
    for keys in batches:
        assert table.rows(np.array(keys, np.int64)).tolist() == [rows.get(key, -1) for key in keys]
        assert table.add(np.array(keys, np.int64)).tolist() == [rows.setdefault(key, len(rows)) for key in keys]


def test_postings_stay_right_and_small_under_endless_edits():
    postings, random, tokens = Postings(), np.random.default_rng(0), {}
    postings.reserve(50)
    for row in random.integers(0, 50, 3000).tolist():
        tokens[row] = random.choice(20, random.integers(0, 5), replace=False).tolist()
        postings.replace([row], [[(token, 1, 0.0) for token in tokens[row]]])
    for token in range(20):
        assert sorted(postings.find(np.array([token]))[0]) == sorted(row for row in tokens if token in tokens[row])
    assert postings.size < 2500


def test_pair_counts_keep_to_their_bounds_and_hold_the_busy_source():
    pairs, steps = PairCounts(capacity=16, width=4, half_life=1e9), np.arange(2000)
    sources = np.where(steps % 2, 7, 1000 + steps)
    targets = np.where(steps % 4 == 1, 5, 100 + steps).astype(np.int32)
    pairs.add(sources, targets, steps.astype(float), np.ones(2000, np.float32))
    rows, shares = shares_of(pairs.tables(), np.array([7]), np.ones(1, np.float32), 0.0)
    assert pairs.targets.shape == (16, 4)
    assert (rows[shares.argmax()], round(float(shares.max()), 2)) == (5, 0.5)


def test_idle_gaps_count_as_six_hours():
    clock, times = EventClock(), np.array([100, 101, 5000, 5002, 9000]) * HOUR
    clock.advance(times[:3])
    clock.advance(times[3:])
    assert ((clock.now - clock.active(times)) / 3600).tolist() == [15, 14, 8, 6, 0]
    assert [round(clock.time_before(hours * 3600) / HOUR) for hours in (7, 14.5 + 0.5, 20)] == [5001, 100, 95]


def test_cells_are_those_of_the_geohash_text():
    column, row = geohash.cell_of(42.605, -5.603, 5)
    bits = "".join(a + b for a, b in zip(f"{column:013b}", f"{row:012b}-", strict=True))[:25]
    assert "".join("0123456789bcdefghjkmnpqrstuvwxyz"[int(bits[i : i + 5], 2)] for i in range(0, 25, 5)) == "ezs42"


def test_no_leaf_kernel_takes_an_array_from_another_kernel():
    """It would never be freed."""
    root, returns, leaves = Path(__file__).parents[2], {}, []
    for path in (path for part in ("core", "stream", "serving", "offline") for path in (root / part).rglob("*.py")):
        for node in ast.parse(path.read_text()).body:
            decorators = "".join(map(ast.unparse, getattr(node, "decorator_list", ())))
            if "kernel" in decorators:
                returns[path.stem, node.name] = ast.unparse(node.returns)
                leaves += [(path.stem, node)] if "leaf" in decorators else []
    assert len(leaves) > 20
    for module, leaf in leaves:
        calls = [ast.unparse(node.func).rpartition(".")[2] for node in ast.walk(leaf) if isinstance(node, ast.Call)]
        for (home, name), kind in returns.items():
            if name in (leaf.name, *calls) and (home == module or not name.startswith("_")):
                assert set(re.findall(r"\w+", kind)) <= NUMBERS, f"{module}.{leaf.name}: {name} gives {kind}"
