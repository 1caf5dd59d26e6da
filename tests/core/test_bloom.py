import numpy as np
import pytest

from fyke_core.ids import feature_key, key_of, user_digest
from fyke_core.state import bloom
from tests.scene import DAY, NOW

WINDOW = 30 * DAY
SHAPES = {
    "burst": lambda n, random: np.full(n, NOW),
    "steady": lambda n, random: np.linspace(NOW - WINDOW, NOW, n).astype(np.int64),
    "shuffled": lambda n, random: random.integers(NOW - WINDOW, NOW, n),
    "weekly bursts": lambda n, random: NOW - np.sort(random.integers(0, 5, n))[::-1] * 7 * DAY,
}


def filled(keys, seconds, blocks=None, now=NOW):
    blocks = np.empty(0, np.int64) if blocks is None else blocks
    rows, new = np.arange(len(keys)), np.zeros(len(keys), np.bool_)
    return bloom.add(blocks, keys, seconds * 10**9, rows, now - WINDOW, WINDOW, new)


def hits(blocks, keys, since=NOW - WINDOW):
    marks = np.zeros(len(keys), np.bool_)
    bloom.mark_contained(blocks, keys.copy(), since, marks)
    assert marks.tolist() == [bloom.contains(blocks, key, since) for key in keys.tolist()]
    return marks.mean()


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("count", [10, 500, 1000, 3000, 10_000, 100_000])
def test_nothing_exposed_passes_and_under_one_percent_of_the_rest_is_stopped(count, shape):
    random = np.random.default_rng(count)
    keys = random.integers(-(2**63), 2**63, count + 20_000)
    blocks = filled(keys[:count], SHAPES[shape](count, random))
    assert hits(blocks, keys[:count]) == 1
    assert hits(blocks, keys[count:]) < 0.01
    assert count < 100_000 or blocks.nbytes <= 4 * count


def test_a_steady_user_for_a_year_keeps_only_the_window():
    keys, blocks = np.random.default_rng(0).integers(-(2**63), 2**63, (365, 100)), None
    for day in range(365):
        blocks = filled(keys[day], np.full(100, NOW + day * DAY), blocks, NOW + day * DAY)
    since = NOW + 364 * DAY - WINDOW
    assert hits(blocks, keys[-31:].ravel(), since) == 1
    assert hits(blocks, keys[-100:-36].ravel(), since) < 0.01
    assert blocks.nbytes < 4 * 3100


def test_showing_an_item_again_renews_it():
    key = np.array([5])
    blocks = filled(key, np.array([NOW]), filled(key, np.array([NOW - 29 * DAY])))
    assert hits(blocks, key, NOW - DAY) == 1


def test_the_stored_hashes_never_change():
    assert (key_of("i9"), feature_key("city", "Oslo"), user_digest("u1").hex()) == (
        -3014385940682371929,
        1789768575276540475,
        "794ce9f2bf410d7d9dc02546854d5df1",
    )
    assert np.flatnonzero(
        np.unpackbits(filled(np.array([key_of("i9")]), np.array([NOW]))[2:].view(np.uint8))
    ).tolist() == [148, 158, 174, 249, 268, 442, 565, 703, 817, 883, 909, 957]
