"""Each neighbour table against its formula, worked out by brute force."""

import math
from collections import defaultdict
from itertools import permutations, product

import pytest

from fyke_core.options.neighbours import ItemCfOptions, SwingOptions, UserCfOptions
from fyke_offline.neighbours import itemcf, swing, usercf
from fyke_offline.parallel import silent
from tests.histories import START, clicks, dataset_of, engine_with, random_histories

HISTORIES = random_histories(users=40, items=25, longest=8)
LIKED = {user: set(items) for user, items in HISTORIES.items()}
AUDIENCE = defaultdict(set)
for user, items in LIKED.items():
    for item in items:
        AUDIENCE[item].add(user)

PLAIN = {"user_damping": 0, "shrinkage": 0, "normalise": False}
COSINE = {**PLAIN, "target_damping": 0.5, "distance_damping": 0, "backward": 1, "activity": 0, "power": 1}
TEXTBOOK_SWING = {**PLAIN, "target_damping": 0, "alpha": 1, "self_pairs": True}


@pytest.fixture
def gathered(tmp_path_factory):
    def gather(events):
        with engine_with(tmp_path_factory.mktemp("data"), events) as engine:
            return dataset_of(engine)

    return gather


def entries(table, ids):
    found = {}
    for row, name in enumerate(ids):
        span = slice(table.indptr[row], table.indptr[row + 1])
        assert table.values[span].tolist() == sorted(table.values[span], reverse=True)
        found |= {
            (name, ids[int(other)]): float(value)
            for other, value in zip(table.columns[span], table.values[span], strict=True)
        }
    return found


def positive(formula, names):
    values = {pair: formula(*pair) for pair in permutations(names, 2)}
    return pytest.approx({pair: value for pair, value in values.items() if value > 0}, rel=1e-4)


def itemcf_of(data, **options):
    return entries(itemcf.similar_items(data, ItemCfOptions(**options), silent), data.item_ids)


def swing_of(data, **options):
    return entries(swing.similar_items(data, SwingOptions(**options), 0, silent), data.item_ids)


def test_itemcf_is_the_cosine_of_audiences(gathered):
    def cosine(i, j):
        return len(AUDIENCE[i] & AUDIENCE[j]) / math.sqrt(len(AUDIENCE[i]) * len(AUDIENCE[j]))

    assert itemcf_of(gathered(clicks(HISTORIES)), **COSINE) == positive(cosine, AUDIENCE)


def test_weighted_itemcf_is_the_cosine_of_like_columns(gathered):
    like = {"type": "like", "user": "u", "item": "a", "ts": START}
    found = itemcf_of(gathered([*clicks({"u": "ab", "v": "a", "w": "b"}), like]), **COSINE)
    assert found["a", "b"] == found["b", "a"] == pytest.approx(2 / math.sqrt(5 * 2))  # (2, 1, 0) and (1, 0, 1)


def test_default_itemcf_follows_its_documented_formula(gathered):
    options = ItemCfOptions()
    activity = {user: len(items) ** options.activity for user, items in LIKED.items()}
    mean = sum(activity[user] * len(items) for user, items in LIKED.items()) / sum(map(len, LIKED.values()))
    n = {item: sum(activity[user] for user in users) / mean for item, users in AUDIENCE.items()}

    def raw(i, j):
        total = 0
        for user in AUDIENCE[i] & AUDIENCE[j]:
            gap = HISTORIES[user].index(j) - HISTORIES[user].index(i)
            direction = 1 if gap > 0 else options.backward
            total += direction * abs(gap) ** -options.distance_damping * len(LIKED[user]) ** -options.user_damping
        return (total * (n[j] + options.shrinkage) ** -options.target_damping) ** options.power

    def similarity(i, j):
        return raw(i, j) and raw(i, j) / sum(raw(i, k) for k in n if k != i) * n[i] / (n[i] + options.prior)

    assert itemcf_of(gathered(clicks(HISTORIES))) == positive(similarity, AUDIENCE)


def test_equal_times_count_as_the_mean_over_all_orders(gathered):
    options = {**COSINE, "distance_damping": 1, "backward": 0.2}
    every_order = {"".join(order): order for order in permutations("abcd")}
    expected = itemcf_of(gathered(clicks(every_order)), **options)
    assert itemcf_of(gathered(clicks({"u": "abcd"}, step=0)), **options) == pytest.approx(expected, rel=1e-4)


def test_no_backward_weight_leaves_only_what_came_after(gathered):
    assert itemcf_of(gathered(clicks({"u": "abc"})), backward=0).keys() == {("a", "b"), ("a", "c"), ("b", "c")}


@pytest.mark.parametrize("limit", [{"neighbours": 3}, {"max_entries": 3 * len(AUDIENCE)}])
def test_only_the_best_neighbours_are_kept(gathered, limit):
    data = gathered(clicks(HISTORIES))
    full, cut = itemcf_of(data, normalise=False), itemcf_of(data, normalise=False, **limit)
    for item in AUDIENCE:
        best = [value for (source, _), value in full.items() if source == item][:3]
        assert [value for (source, _), value in cut.items() if source == item] == best


@pytest.mark.parametrize(("damping", "self_pairs"), [(0, True), (0.5, False)], ids=["textbook", "paper"])
def test_swing(gathered, damping, self_pairs):
    def similarity(i, j):
        return sum(
            (len(LIKED[u]) * len(LIKED[v])) ** -damping / (2.5 + len(LIKED[u] & LIKED[v]))
            for u, v in product(AUDIENCE[i] & AUDIENCE[j], repeat=2)
            if self_pairs or u != v
        )

    options = {**TEXTBOOK_SWING, "alpha": 2.5, "user_damping": damping, "self_pairs": self_pairs}
    assert swing_of(gathered(clicks(HISTORIES)), **options) == positive(similarity, AUDIENCE)


def test_swing_discounts_a_small_circle_that_itemcf_believes(gathered):
    circle = {f"member{n}": ["seed", "in-joke", *(f"post{k}" for k in range(20))] for n in range(5)}
    strangers = {f"stranger{n}": ["seed", "related", f"own{n}"] for n in range(4)}
    data = gathered(clicks(circle | strangers))
    believed, discounted = itemcf_of(data, **COSINE), swing_of(data, **TEXTBOOK_SWING)
    assert believed["seed", "in-joke"] > believed["seed", "related"]
    assert discounted["seed", "in-joke"] < discounted["seed", "related"] / 3


def test_swing_samples_a_large_audience(gathered):
    data = gathered(clicks({f"u{n}": "ab" for n in range(30)}))
    assert swing_of(data, **TEXTBOOK_SWING, max_users=10)["a", "b"] == pytest.approx(10 * 10 / (1 + 2))


@pytest.mark.parametrize("damped", [True, False])
def test_usercf(gathered, damped):
    def similarity(u, v):
        shared = sum(1 / math.log(1 + len(AUDIENCE[item])) if damped else 1 for item in LIKED[u] & LIKED[v])
        return shared / math.sqrt(len(LIKED[u]) * len(LIKED[v]))

    data = gathered(clicks(HISTORIES))
    table = usercf.similar_users(data, UserCfOptions(damp_popular=damped), 0, silent)
    assert entries(table, data.user_ids) == positive(similarity, LIKED)


def test_an_item_that_everyone_clicked_links_users_only_to_a_sample(gathered):
    data = gathered(clicks({f"u{n}": ["hit"] for n in range(30)}))
    table = usercf.similar_users(data, UserCfOptions(max_users=5), 0, silent)
    assert len(set(table.columns)) == 5
