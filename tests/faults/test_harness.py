import sys

import pytest

import fyke
from fyke_core.live.change import Change
from fyke_core.stores.base import START
from tests.faults.harness import run_faults
from tests.faults.outcome import differences, outcome_of


@pytest.mark.skipif(sys.platform != "linux", reason="NOT TESTED: filling a disk needs Linux")
@pytest.mark.usefixtures("kafka_address", "redis_url")  # which skip the test where the servers can't be had
def test_every_fault_leaves_what_a_clean_run_does(tmp_path):
    assert run_faults(tmp_path, seed=0, events=20_000, is_short=True).problems == []


def differing_parts(found, clean):
    return {line.partition(":")[0] for line in differences(found, clean)}


@pytest.mark.parametrize(
    ("kind", "part"),
    [
        ("click", "history"),
        ("click", "trend counts"),
        ("exposure", "seen items"),
        ("dislike", "seen items"),
        ("ranked", "cache"),
        ("follow", "follows"),
        ("user", "profile"),
        ("item", "catalogue"),
    ],
)
def test_the_comparison_sees_one_lost_event(feed, clean, tmp_path, kind, part):
    lost = next(event for event in reversed(feed.events) if event["type"] == kind)
    with fyke.Engine(tmp_path) as engine:
        engine.ingest(event for event in feed.events if event is not lost)
        engine.intake.tidy()
        assert {part, "log"} <= differing_parts(outcome_of(engine, feed), clean)


def test_the_comparison_sees_a_doubled_count_and_not_a_harmless_repeat(feed, clean, tmp_path):
    with fyke.Engine(tmp_path) as engine:
        for events in (feed.events[:-20], feed.events[-20:], feed.events[::-1]):
            engine.ingest(events)
        engine.intake.tidy()
        assert differences(outcome_of(engine, feed), clean) == []
        counted = [entry.change for entry in engine.store.changes(START, 9) if Change.decode(entry.change).signals]
        engine.store.commit([], [], counted[-1])
        assert differing_parts(outcome_of(engine, feed), clean) == {"trend counts"}


def test_an_answer_is_wrong_from_the_event_that_bars_its_item(feed):
    (withdrawn, position), *_ = feed.withdrawn.items()
    assert [feed.wrongly_served("new", [withdrawn], applied) for applied in (position, position + 1)] == [
        [],
        [withdrawn],
    ]
    position, event = next((n, event) for n, event in enumerate(feed.events) if event["type"] == "like")
    assert feed.wrongly_served(event["user"], [event["item"], "other"], position + 1) == [event["item"]]
