"""The learned blend, the check before publishing, the schedule and the shelf."""

import pytest
from typer.testing import CliRunner

from fyke import BadInput
from fyke.cli import app
from fyke.training.schedule import Schedule
from fyke_core.ids import key_of
from fyke_core.log import Log
from fyke_core.shelf import Shelf
from fyke_offline.dataset import load_dataset
from fyke_offline.holdout import hold_out
from tests.scene import DAY, NOW, Clock, click, engine_at, ids, item, names, taste_clicks

LEARNING = {"channels": ["itemcf"]}
SHAPE = {"users": 1500, "groups": 25, "per_group": 24}


def manifest(engine):
    shelf = Shelf(engine.settings.data)
    return shelf.manifest(shelf.current())


def test_the_blend_keeps_what_helps_and_drops_what_does_not(tmp_path):
    engine, events = engine_at(tmp_path, train=LEARNING), taste_clicks(**SHAPE)
    clicked = sorted({event["item"] for event in events})
    useless = [item(name, features={"colour": str(key_of(name) % 5)}) for name in clicked]
    engine.ingest(events + useless)
    trained = engine.train()
    assert {"itemcf", "covisit"} & set(trained.blend)
    assert "content" not in trained.blend
    assert manifest(engine).score > 0.8
    result = engine.recall("u0", 16, explain=True)
    assert {name[:3] for name in ids(result)} == {"g0-"}
    assert sum(reason.share for reason in result.items[0].explain) == pytest.approx(1)
    assert "content" not in engine.recaller.tally.channels  # requests don't pay for it
    assert len(engine.recall("stranger", 300).items) == 300


def test_real_times_are_cut_in_time_and_made_up_ones_by_user(tmp_path):
    starts = []
    for name, restamp in (("real", lambda i, ts: ts), ("made up", lambda i, ts: NOW - DAY + i % 8 * 60)):
        engine = engine_at(tmp_path / name)
        engine.ingest([{**event, "ts": restamp(i, event["ts"])} for i, event in enumerate(taste_clicks(**SHAPE))])
        engine.intake.tidy()
        data = load_dataset(Log(tmp_path / name).scan(), engine.settings)
        holdout = hold_out(data, engine.settings)
        before = holdout.before.collect()
        assert before["ts"].max() < holdout.after["ts"].min()
        assert len(before) + len(holdout.after) == len(data.items) > len(holdout.after) == holdout.held.sum()
        starts.append((holdout.start is None, holdout.after["user"].n_unique()))
    assert starts == [(False, 150), (True, 1500)]


def test_a_blend_is_learned_from_a_few_users_with_long_histories(tmp_path):
    engine = engine_at(tmp_path, train={**LEARNING, "holdout": "users"})
    engine.ingest(taste_clicks(users=300, groups=6, per_group=60, length=50))
    assert engine.train().blend
    assert manifest(engine).score > 0.8


def test_a_far_worse_bundle_is_not_published_unless_forced(tmp_path):
    engine = engine_at(tmp_path, train=LEARNING)
    engine.ingest(taste_clicks(**SHAPE, start=NOW - 2 * DAY))
    good = engine.train().version
    engine.ingest(taste_clicks(**SHAPE, seed=1, prefix="later"))
    crippled = {"itemcf": {"neighbours": 1}, "covisit": {"targets": 1, "sources": 1}}
    careless = engine_at(tmp_path, train=LEARNING, channels=crippled)
    refused = careless.train()
    assert (refused.version, refused.refused, engine.recall("u0").model) == (None, True, good)
    assert careless.train(force=True).version == engine.recall("u0").model != good
    Shelf(tmp_path).point_to(good)
    engine.ingest(click("u0", "one more"))
    engine.intake.tidy()
    assert Schedule(careless.settings, None, Clock(2 * NOW), force=True).step()
    assert engine.recall("u0").model != good


def test_channels_without_their_data_are_skipped_and_unknown_ones_refused(tmp_path):
    engine = engine_at(tmp_path)
    engine.ingest(taste_clicks())
    skipped = engine.train("itemcf, similar_authors,geohash").skipped
    assert skipped.keys() == {"similar_authors", "geohash"}
    assert ("author" in skipped["similar_authors"], "coordinates" in skipped["geohash"]) == (True, True)
    with pytest.raises(BadInput, match="no channel `swung`; the channels are itemcf, swing"):
        engine.train("swung")


@pytest.mark.parametrize("seed", [-1, 2**63])
def test_a_seed_that_training_cannot_use_is_refused(tmp_path, seed):
    with pytest.raises(BadInput, match=r"train\.seed"):
        engine_at(tmp_path, train={"seed": seed})


def test_the_schedule_follows_time_and_growth_and_spares_costly_channels(tmp_path):
    engine = engine_at(tmp_path, train={"learn_blend": False, "costly": ["swing"], "keep": 2})
    clock = Clock(2 * NOW)  # ahead of the real one, which dates bundles

    def step_after(minutes, events):
        engine.ingest(events)
        engine.intake.tidy()
        clock.now += minutes * 60
        return schedule.step()

    engine.ingest(taste_clicks())
    engine.train("itemcf,swing")
    first = manifest(engine)
    clock.now, schedule = first.parts["swing"].built, Schedule(engine.settings, None, clock)
    assert not step_after(30, [click("u0", "x")])
    assert step_after(31, [])
    second = manifest(engine)
    assert [second.parts[name].stamp == first.parts[name].stamp for name in ("itemcf", "swing")] == [False, True]
    assert not step_after(90, [])
    assert step_after(0, [click("u0", "y")])
    assert step_after(1, [click(user, "z") for user in names(500)])
    assert step_after(360, [click("u1", "y")])
    assert manifest(engine).parts["swing"].stamp != first.parts["swing"].stamp
    assert len(Shelf(tmp_path).versions()) == 2


def test_the_schedule_expires_idle_users_daily_and_compact_does_at_once(tmp_path):
    engine, held = engine_at(tmp_path, idle_user_days=1, train={"every_minutes": 1e-4}), []
    engine.ingest([click(f"u{n}", "a", NOW - n * DAY / 2 - 1) for n in range(3)])

    def half_a_day_passes():
        held.append(sum(map(len, engine.store.users())))
        engine.clock.now = NOW + (len(held) - 1) * DAY / 2
        if len(held) == 4:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        Schedule(engine.settings, None, engine.clock).run(half_a_day_passes, engine.expire_idle_users)
    assert held == [3, 2, 2, 0]
    engine.ingest(click("old", "a", 1e9))
    result = CliRunner().invoke(app, ["compact", "--data", str(tmp_path)], env={"FYKE_IDLE_USER_DAYS": "1"})
    assert "Idle users expired: 1." in result.output


def test_models_lists_and_rolls_back(tmp_path):
    engine = engine_at(tmp_path)
    engine.ingest(taste_clicks())
    first, second = engine.train().version, engine.train().version
    assert engine.recall("u0").model == second
    output = CliRunner().invoke(app, ["models", "--rollback", "--data", str(tmp_path)]).output
    assert [("serving" in line) for line in output.splitlines() if "itemcf" in line] == [True, False]
    assert engine.recall("u0").model == first
    assert "no earlier bundle" in str(
        CliRunner().invoke(app, ["models", "--rollback", "--data", str(tmp_path)]).exception
    )
