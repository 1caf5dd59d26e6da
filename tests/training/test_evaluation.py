import json
import math

import polars as pl
import pytest
from typer.testing import CliRunner

from fyke import BadInput
from fyke.cli import app
from fyke.evaluation import evaluate
from fyke.evaluation.metrics import Meter
from fyke_core import events as schema
from fyke_core.log import to_frame
from fyke_core.settings import Settings
from fyke_core.shelf import Shelf
from tests.scene import DAY, NOW, click, engine_at, exposure, names, taste_clicks

SETTINGS = Settings()


def rows(events):
    return to_frame(schema.parse(events, SETTINGS.actions))


def test_metrics_match_hand_computed_values():
    meter = Meter([1, 3], head={"a"})
    meter.add(["x", "a", "b"], ["a", "b", "c", "d"], 0.001)
    meter.add(["a", "y", "z"], ["a"], 0.003)
    scores, ideal = meter.scores(10, None), 1 + 1 / math.log2(3) + 1 / 2
    assert (scores.recall, scores.hit_rate) == ({1: 0.5, 3: 0.75}, {1: 0.5, 3: 1})
    assert scores.ndcg == pytest.approx({1: 0.5, 3: ((ideal - 1) / ideal + 1) / 2})
    assert (scores.long_tail_recall, scores.coverage, scores.median_ms) == ({1: 0, 3: 1 / 3}, 0.5, 2)


@pytest.mark.parametrize("protocol", ["leave-last-out", "time split", "given test file"])
def test_each_protocol_finds_planted_structure_that_popularity_misses(protocol):
    events = [{**event, "ts": NOW - DAY + i % 8 * 60} for i, event in enumerate(taste_clicks(groups=20))]
    shown = [exposure(event["user"], [event["item"]], event["ts"] - 1) for event in events]
    last = events[7::8]
    log, options = {
        "leave-last-out": (events, {}),
        "time split": (events, {"start": last[0]["ts"] * 10**9}),
        "given test file": ([event for event in events if event not in last], {"test": rows(last)}),
    }[protocol]
    report = evaluate(rows(log + shown).lazy(), SETTINGS, "itemcf", ks=[20], **options)
    assert (report.protocol, report.cases) == (protocol, 300)
    assert min(report.scores[name].recall[20] for name in ("itemcf", "blend")) > 0.9
    assert report.scores["popularity"].recall[20] < 0.1


@pytest.mark.parametrize("options", [{}, {"start": NOW * 10**9}, {"start": NOW * 10**9, "replay": True}])
def test_no_protocol_can_see_the_event_that_it_predicts(options):
    # Nothing but its own event mentions each test item, so a leak would put it among the few candidates.
    events = [click(user, name, NOW - 9 + place) for user in names(30, "u") for place, name in enumerate("ab")]
    events += [click(user, f"only-{user}", NOW + i // 2) for i, user in enumerate(names(30, "u"))]
    report = evaluate(rows(events).lazy(), SETTINGS, "itemcf,covisit,trending,fresh", ks=[100], **options)
    assert report.cases == 30
    assert {scores.recall[100] for scores in report.scores.values()} == {0}


def test_a_replay_learns_from_each_event_before_the_next():
    events = taste_clicks() + [click(user, "breaking", NOW + i * 400) for i, user in enumerate(names(10, "u"))]
    report = evaluate(rows(events).lazy(), SETTINGS, "itemcf", start=NOW * 10**9, replay=True, ks=[200])
    assert (report.scores["blend"].recall[200], report.scores["frozen blend"].recall[200]) == (0.9, 0)
    assert [(hour.actions, hour.live) for hour in report.hours] == [(9, 8 / 9), (1, 1)]


@pytest.mark.parametrize("events", [[], [click("u", "a", 5)]])
def test_too_little_data_is_explained(events):
    with pytest.raises(BadInput, match=r"no clicks|no user has three items"):
        evaluate(rows(events).lazy(), SETTINGS)


def test_files_lose_their_repeats_and_deleted_users_as_the_log_does(tmp_path):
    events = [*taste_clicks(users=10), {"type": "delete_user", "user": "u0", "ts": NOW - 1}]
    (tmp_path / "a.jsonl").write_text("\n".join(json.dumps(event | {"ts": event["ts"] - 9e8}) for event in events * 2))
    result = CliRunner().invoke(app, ["evaluate", str(tmp_path / "a.jsonl"), "--channels", "itemcf", "--json"])
    report = json.loads(result.stdout)
    assert (report["cases"], report["train_events"]) == (9, 9 * 6)


def test_the_command_reads_files_or_the_log_and_writes_reports(tmp_path):
    engine, events = engine_at(tmp_path / "data"), taste_clicks()
    engine.ingest(events)
    pl.DataFrame(events).write_csv(tmp_path / "clicks.csv")
    common = ["evaluate", "--channels", "itemcf,geohash", "--replay", "--out", str(tmp_path / "r.html")]
    outputs = []
    for source in (["--data", str(tmp_path / "data")], [str(tmp_path / "clicks.csv")]):
        result = CliRunner().invoke(app, [*common, "--out", str(tmp_path / "r.json"), *source], catch_exceptions=False)
        assert "Skipped geohash: no item has coordinates" in result.stdout
        outputs.append(json.loads((tmp_path / "r.json").read_text())["scores"]["itemcf"]["recall"])
    assert outputs[0] == outputs[1]
    page = (tmp_path / "r.html").read_text()
    assert (page.count("<polyline"), "http" in page) == (2, False)
    assert Shelf(tmp_path / "data").current() is None
