import numpy as np

from fyke_serving import answers
from fyke_serving.answers import RecentAnswers


def test_the_latest_answers_come_back_whole_and_the_oldest_go(monkeypatch):
    monkeypatch.setattr(answers, "REMEMBERED_ITEMS", 10_000)
    recent, random, given = RecentAnswers(), np.random.default_rng(0), {}
    for number in range(1000):
        rows = random.integers(1000, size=random.integers(20), dtype=np.int32)
        answer = (f"v{number}", ("a",)), rows, rows.astype(np.int64) + 1
        given[recent.add(answer)] = answer
    request_ids = list(given)
    assert len(request_ids) == 1000 and not any(map(recent.get, request_ids[:500]))
    for request_id in request_ids[-300:]:
        np.testing.assert_equal(recent.get(request_id), given[request_id])
    prefix = request_id.partition("-")[0]
    assert not any(recent.get(f"{prefix}{rest}") for rest in ("", "-", "--1", "-3e8", "-0x3e7", "-3zz", "0-3e7"))
