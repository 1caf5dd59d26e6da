"""Losses, samplers, batches and views against hand-computed answers."""

from math import exp, log

import numpy as np
import pytest
import torch

from fyke_core import events as schema
from fyke_core.ids import feature_key, key_of, keys_of
from fyke_core.log import to_frame
from fyke_core.options.neural import LoopOptions, SoftmaxOptions
from fyke_core.settings import Settings
from fyke_core.towers.vocabulary import Vocabulary
from fyke_offline.dataset import load_dataset
from fyke_offline.neural import losses, samplers
from fyke_offline.neural.batches import Epoch, ending_at
from fyke_offline.neural.tables import Bags, Table
from fyke_offline.neural.views import Views, mutual_information
from fyke_offline.neural.youtube_dnn import recent_searches
from tests.neural.shop import NOW, click

POSITIVE, NEGATIVES = torch.tensor([0.5]), torch.tensor([[0.1, 0.4, 0.9]])
COUNTED = torch.tensor([[True, True, False]])


def dataset(events):
    settings = Settings()
    checked = schema.parse(events, settings.actions)
    schema.stamp(checked, (NOW + 1000) * 10**9)
    return load_dataset(to_frame(checked).lazy(), settings)


def named(data, pairs):
    return {(data.user_ids[int(user)], data.item_ids[int(item)]) for user, item in zip(*pairs.nonzero(), strict=True)}


def test_pointwise_is_binary_cross_entropy():
    expected = log(1 + exp(-1)) + log(1 + exp(0.2)) + log(1 + exp(0.8))
    assert losses.pointwise(POSITIVE, NEGATIVES, COUNTED, 0.5).item() == pytest.approx(expected)


def test_hinge_ignores_negatives_beyond_the_margin():
    assert losses.hinge(POSITIVE, NEGATIVES, COUNTED, 0.3).item() == pytest.approx((0 + 0.2) / 3)


def test_logistic():
    expected = (log(1 + exp(-0.8)) + log(1 + exp(-0.2))) / 3
    assert losses.logistic(POSITIVE, NEGATIVES, COUNTED, 0.5).item() == pytest.approx(expected)


def test_squared():
    assert losses.squared(POSITIVE, torch.tensor([2.0]), NEGATIVES).item() == pytest.approx(2.25 + 0.01 + 0.16 + 0.81)


def test_contrastive():
    first, second = torch.eye(2), torch.tensor([[1.0, 0], [0.6, 0.8]])
    expected = [log(1 + exp(1.2 - 2)), log(1 + exp(0 - 1.6))]
    assert losses.contrastive(first, second, 0.5).tolist() == pytest.approx(expected)


def test_softmax_subtracts_log_p_and_masks_copies_of_the_positive():
    items = torch.tensor([[1.0, 0], [0, 1], [-1, 0]])
    log_p = np.log(np.array([0.5, 0.25, 0.1], np.float32))
    shared = samplers.Shared(np.arange(3), (np.array([0]), np.array([0])), log_p, log_p[:1])
    odds = [exp(2) / 0.5, exp(1) / 0.25, exp(-2) / 0.1]
    loss = losses.sampled_softmax(torch.tensor([[2.0, 1]]), items[:1], items, shared)
    assert loss.item() == pytest.approx(-log(odds[0] / sum(odds)))


def test_softmax_gradient_matches_finite_differences_even_when_a_row_is_all_masked():
    inputs = [torch.randn(size, 4, dtype=torch.float64, requires_grad=True) for size in (3, 3, 2)]
    shared = samplers.Shared(np.arange(2), (np.array([0, 0, 1]), np.array([0, 1, 1])), -np.ones(2), np.zeros(3))
    assert torch.autograd.gradcheck(lambda *vectors: losses.sampled_softmax(*vectors, shared), inputs)


def test_catalogue_negatives_follow_clicks_to_the_power():
    drawn = samplers.by_popularity(np.array([16, 0, 81, 1]), 0.75).draw(100_000, np.random.default_rng(0))
    assert np.bincount(drawn) / len(drawn) == pytest.approx(np.array([8, 0, 27, 1]) / 36, abs=0.005)


@pytest.mark.parametrize("source", ["mixed", "catalogue", "in_batch"])
def test_log_p_is_how_often_an_item_is_among_the_negatives(source):
    data = dataset([click(f"u{n}-{copy}", f"i{n}") for n in range(60) for copy in range(1 + n % 6)])
    random, rates = np.random.default_rng(0), np.ones(len(data.items))
    negatives = samplers.Negatives(data, rates, SoftmaxOptions(negatives=source, catalogue_negatives=20), random)
    counts, stated = np.zeros(60), np.zeros(60)
    for _ in range(500):
        shared = negatives.shared(ending_at(data, random.integers(len(rates), size=30), 1))
        counts[shared.items] += 1
        stated[shared.items] = np.exp(shared.log_p)
    assert counts / 500 == pytest.approx(stated, abs=0.08)


def test_resampling_uses_rare_items_more_often():
    data = dataset([click(f"u{n}", "hit") for n in range(4)] + [click("u0", "rare")])
    rates = dict(zip(data.item_ids.gather(data.items), samplers.positive_rates(data, 0.5), strict=True))
    assert rates == pytest.approx({"hit": 0.5 / 0.6, "rare": 1 / 0.6})


def test_hard_negatives_are_rejected_or_ranked_last_and_shown_items_are_spared():
    listed = [f"i{n}" for n in range(52)]
    data = dataset(
        [click("other", name) for name in [*listed, "refused"]]
        + [
            click("u", "i0"),
            {"type": "ranked", "user": "u", "items": listed, "rejected": ["refused", "unknown"]},
            {"type": "exposure", "user": "u", "items": ["i0", "i1"]},
            {"type": "exposure", "user": "u", "item": "i2"},
        ]
    )
    assert named(data, samplers.rejected(data)) == {("u", "i50"), ("u", "i51"), ("u", "refused")}
    assert named(data, samplers.exposed(data)) == {("u", "i1"), ("u", "i2")}
    batch = ending_at(data, data.indptr[[data.user_ids.index_of("u")]], 2)
    negatives = samplers.Negatives(data, np.ones(len(data.items)), SoftmaxOptions(), np.random.default_rng(0))
    shared, (separate, counted) = negatives.shared(batch), negatives.separate(batch, 2000)
    assert set(data.item_ids.gather(shared.items[shared.masked[1]])) == {"i0", "i1", "i2"}
    assert set(data.item_ids.gather(separate[~counted])) == {"i0", "i1", "i2"}


def test_an_epoch_uses_each_interaction_once_and_shows_only_its_users_past():
    data = dataset([click(f"u{user}", f"i{n}", NOW + n) for user in range(9) for n in range(user + 1)])
    everything, used = np.ones(len(data.items), np.bool_), []
    for batch in Epoch(data, everything, everything, LoopOptions(history=4), np.random.default_rng(0)).batches():
        used += batch.examples(batch.positions)[batch.weights > 0].tolist()
        rows, queries, columns = batch.likes.nonzero()
        seen, predicted = batch.positions[rows, columns], batch.positions[rows, queries + 1]
        is_real = batch.weights.reshape(-1, 4)[rows, queries] > 0
        assert (data.users[seen] == data.users[predicted]).all()
        assert (batch.distances[queries, columns] == predicted - seen - 1)[is_real].all()
        assert (seen < predicted).all()
    assert sorted(used) == list(range(len(data.items)))


def test_items_with_equal_times_see_each_other_and_come_in_a_new_order_each_epoch():
    data = dataset([click("u", f"i{n}") for n in range(6)])
    data.times[:] = [0, 1, 1, 1, 1, 2]
    everything, random = np.ones(6, np.bool_), np.random.default_rng(0)
    epochs = [Epoch(data, everything, everything, LoopOptions(history=6), random) for _ in range(5)]
    batches = [batch for epoch in epochs for batch in epoch.batches()]
    assert len({tuple(batch.positions[0]) for batch in batches}) > 1
    for batch in batches:
        examples = zip(batch.examples(batch.positions), batch.likes[0], strict=True)
        seen = {example: sorted(batch.positions[0, :-1][likes > 0]) for example, likes in examples}
        assert (seen[0], seen[2], seen[5]) == ([], [0, 1, 3, 4], [0, 1, 2, 3, 4])


def test_an_example_sees_only_the_searches_before_it():
    searches = [("u", 1, "Red shoes"), ("u", 3, "hats"), ("other", 1, "socks")]
    events = [{"type": "search", "user": user, "ts": NOW + ts, "query": query} for user, ts, query in searches]
    data = dataset([*events, click("u", "a", NOW), click("u", "b", NOW + 2), click("other", "c", NOW + 2)])
    keys, bags = recent_searches(data)
    seen = {data.item_ids[int(item)]: set(keys[bags.take(np.array([i])).tokens]) for i, item in enumerate(data.items)}
    assert seen == {"a": set(), "b": set(keys_of(["red", "shoes"])), "c": {key_of("socks")}}


def test_a_table_takes_adagrad_steps_on_the_rows_it_lent():
    table = Table(3, 2, spread=0)
    (table(np.array([2, -1, 2])) * torch.tensor([1.0, 2])).sum().backward()
    table.step(table.take_gradients(), 0.5)
    assert table.weight.numpy() == pytest.approx(np.array([[0, 0], [0, 0], [-1, -2]]) / (0.1 + 10) ** 0.5)


def test_rare_values_share_an_unknown_slot_and_close_numbers_a_bucket():
    holders = [{"author": "common" if n else "rare", "features": {"price": n}} for n in range(64)]
    vocabulary = Vocabulary.fit(holders)

    def tokens(fields):
        return vocabulary.keys[vocabulary.encode([fields])[1]].tolist()

    assert tokens({"author": "common"}) == [feature_key("author", "common")]
    assert tokens({"author": "rare"}) == tokens({"author": "never seen"}) == [key_of("author")]
    assert tokens({"features": {"colour": "red"}}) == []
    cheap, also_cheap, dear = (tokens({"features": {"price": price}}) for price in (-5, 1, 1e9))
    assert cheap == also_cheap != dear


@pytest.fixture
def bags():
    """Features 0 and 1 tell all about each other; feature 2 has four values and tells nothing."""
    tokens = np.array([[n % 2, 2 + n % 2, 4, 5, 6, 7] for n in range(200)]).ravel()
    features = np.tile([0, 1, 2, 2, 2, 2], 200)
    return Bags(np.arange(200) * 6, np.full(200, 6), tokens, np.ones(1200, np.float32), features)


def kept(seen):
    """By item: the six entries, then the ID."""
    return np.column_stack((seen.entries.reshape(-1, 6), seen.ids))


def test_mutual_information(bags):
    assert mutual_information(bags, 3)[0] == pytest.approx([log(2), log(2), 0])


def test_views(bags):
    views = Views(bags, np.random.default_rng(0))
    first, second = map(kept, views.pair("mask", bags))
    assert (first[:, [0, 1, 2, 6]].sum(axis=1) == 2).all() and (first[:, 2:6] == first[:, 2:3]).all()
    assert (first & second).any() and (first != second).any()

    first, second = map(kept, views.pair("dropout", bags))
    assert first[:, [0, 1, 6]].all() and (first[:, 2:6].sum(axis=1) == 2).all() and (first != second).any()

    first, second = map(kept, views.pair("complementary", bags))
    assert (first != second).all()

    masked = ~kept(views.pair("correlated", bags)[0])
    from_the_twins = masked[~masked[:, 2] & ~masked[:, 6]]
    assert len(from_the_twins) > 60 and from_the_twins[:, :2].all()
