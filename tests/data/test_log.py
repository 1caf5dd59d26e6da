"""Reading and compacting the log."""

import itertools
import os
import random
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import polars as pl
import pytest

from fyke_core import events
from fyke_core.log import SCHEMA, Log, as_rows, compaction, files, to_frame
from fyke_core.log.spool import Spool
from fyke_core.storage import is_remote
from tests.scene import click


def rows(*listed):
    return to_frame(events.parse(listed, ["click"]))


def merge(guest, account, ts):
    return {"type": "merge_user", "user": account, "from": guest, "ts": ts}


def delete(kind, name, ts):
    return {"type": f"delete_{kind}", kind: name, "ts": ts}


def listed(frame):
    return sorted(frame.lazy().collect().rows(), key=repr)


def stored(log):
    return listed(pl.concat(map(pl.read_parquet, map(log.storage.read, log.files()))))


def on_host(data, folder):
    """The log, with a lock and a spool of its own."""
    log = Log(data)
    log.storage.folder = folder
    return log


KEPT = [
    click("ann", "tea", 1),
    click("gone-user", "tea", 11),  # after the deletion, so afresh
    click("ann", "gone-item", 11),
    click("device", "tea", 1),
    merge("device", "ann", 2),
    click("device", "jam", 5),
]
ERASED = [
    click("gone-user", "tea", 10),
    click("ann", "gone-item", 3),
    {"type": "item", "item": "gone-item", "title": "Secret", "ts": 1},
    {"type": "exposure", "user": "ann", "items": ["gone-item"], "ts": 2},
    click("device", "jam", 3),  # the stretch of a shared device that went to the deleted account
    merge("device", "gone-user", 4),
    click("first-guest", "jam", 1),
    merge("first-guest", "second-guest", 2),
    merge("second-guest", "gone-user", 3),
]
LISTS = [
    {"type": "exposure", "user": "ann", "items": ["tea", "gone-item"], "ts": 4},
    {"type": "ranked", "user": "ann", "items": ["jam"], "rejected": ["gone-item", "tea"], "ts": 4},
]
STRIPPED = [LISTS[0] | {"items": ["tea"]}, LISTS[1] | {"rejected": ["tea"]}]
HISTORY, DELETIONS = [*KEPT, *ERASED, *LISTS], [delete("user", "gone-user", 10), delete("item", "gone-item", 10)]
EXPECTED = listed(rows(*KEPT, *STRIPPED))


@pytest.mark.parametrize("seed", range(6))
def test_deleted_rows_are_hidden_then_erased_in_any_order_of_arrival(data, seed):
    log, chance, waiting = Log(data), random.Random(seed), [*HISTORY, *HISTORY, *DELETIONS]
    if seed:  # erasing can't be undone, so the merge that shields a stretch comes first
        chance.shuffle(waiting)
        log.append(rows(merge("device", "ann", 2)))
    for begin in range(0, len(waiting), 8):
        if chance.random() < 0.6:
            log.compact()
        log.append(rows(*waiting[begin : begin + 8]))
    assert listed(log.scan()) == EXPECTED
    log.compact()
    assert listed(log.scan()) == stored(log) == EXPECTED


def test_a_replay_after_compaction_stays_dropped_and_only_hashes_remain(data):
    log = Log(data)
    log.append(rows(*HISTORY, *DELETIONS))
    log.compact()
    held = log.tombstones()
    assert len(held) == 5 and "gone" not in repr(held.rows())
    log.append(rows(*HISTORY))
    assert listed(log.scan()) == EXPECTED
    log.compact()
    assert stored(log) == EXPECTED and log.tombstones().equals(held)


def test_an_event_with_an_id_counts_once_at_its_earliest_time(data):
    log = Log(data)
    for time in (5, 3, 4):
        log.append(rows(click("u", "i", time, id="e")))
        log.compact()
    assert listed(log.scan()) == listed(rows(click("u", "i", 3, id="e")))


@pytest.mark.parametrize("copied_bytes", [0, 1 << 20])
def test_a_scan_outlives_compaction(data, monkeypatch, copied_bytes):
    monkeypatch.setattr(files, "COPIED_BYTES", copied_bytes)
    log = Log(data)
    log.append(rows(*HISTORY))
    scan, before = log.scan().filter(pl.col("ts") > 0), log.files()
    log.append(rows(*DELETIONS))
    log.compact()
    assert before[0] not in log.files() and listed(scan) == listed(rows(*HISTORY))


def test_a_crash_at_any_step_loses_and_revives_nothing(data, monkeypatch):
    class Crash(BaseException):
        pass

    def failing(action):
        def act(*arguments, **options):
            nonlocal steps
            if (steps := steps - 1) < 0:
                raise Crash
            return action(*arguments, **options)

        return act

    for crash_at in range(100):
        log, steps = Log(f"{data}/{crash_at}"), crash_at
        log.append(rows(*HISTORY))
        log.compact()
        log.append(rows(*DELETIONS, *KEPT))
        with monkeypatch.context() as patch:
            for name in ("put", "remove"):
                patch.setattr(log.storage, name, failing(getattr(log.storage, name)))
            try:
                log.compact()
                break
            except Crash:
                pass
        assert listed(log.scan()) == EXPECTED
        log.compact()
        assert stored(log) == EXPECTED
    assert 6 < crash_at < 99


def test_appends_and_scans_during_compaction(data, tmp_path):
    log, done = Log(data), threading.Event()

    def keep_compacting(rival):
        while not done.wait(0.005):
            rival.compact()

    with ThreadPoolExecutor() as pool:
        rivals = [pool.submit(keep_compacting, on_host(data, tmp_path / name)) for name in "ab"]
        try:
            for count in range(1, 21):
                log.append(rows(click("u", count, count), click("u", 1, 1)))
                assert len(log.scan().collect()) == count
        finally:
            done.set()
    for rival in rivals:
        rival.result()
    log.compact()
    assert len(stored(log)) == 20


def test_rival_compactions_lose_and_revive_nothing_in_any_interleaving(data, tmp_path):
    """One host's whole compaction falls before a step of another's, and new rows arrive just before it."""
    for pause_at in range(0, 100, 3 if is_remote(data) else 1):  # a bucket takes longer
        log = Log(f"{data}/{pause_at}")
        slow, quick = (on_host(f"{data}/{pause_at}", tmp_path / name) for name in ("slow", "quick"))
        log.append(rows(*HISTORY[:9]))
        log.compact()
        log.append(rows(*HISTORY, DELETIONS[0]))
        steps = itertools.count()

        def paused(action, log=log, quick=quick, steps=steps, pause_at=pause_at):
            def act(*arguments):
                if next(steps) == pause_at:
                    log.append(rows(*KEPT, DELETIONS[1]))
                    quick.compact()
                return action(*arguments)

            return act

        for name in ("put", "remove", "open"):
            setattr(slow.storage, name, paused(getattr(slow.storage, name)))
        slow.compact()
        if next(steps) <= pause_at:
            break
        assert listed(log.scan()) == EXPECTED
        log.compact()
        assert stored(log) == EXPECTED
    assert 8 < pause_at < 90


def test_two_compactions_do_not_each_drop_the_others_copy(data, tmp_path, monkeypatch):
    monkeypatch.setattr(compaction, "FULL_BYTES", 0)  # or the files would be merged for being small
    first, second = (on_host(data, tmp_path / name) for name in "ab")
    first.append(rows(*KEPT))
    first.compact()
    (name,), index = first.files(), first.storage.read(files.INDEX)
    twin = f"1{name}"
    first.storage.write(twin, first.storage.read(name))
    put = first.storage.put

    def put_after_a_rival(*arguments):
        first.storage.put = put
        second.storage.write(files.INDEX, index.replace(name.encode(), twin.encode()))
        second.compact()
        put(*arguments)

    first.storage.put = put_after_a_rival
    first.compact()
    assert listed(Log(data).scan()) == listed(rows(*KEPT))


def test_a_listing_that_a_compaction_cuts_through_is_taken_again(data):
    log, reader = Log(data), Log(data)
    log.append(rows(*KEPT))
    names = reader.storage.names

    def torn():
        reader.storage.names, before = names, names()
        log.compact()
        return sorted({*before} & {*names()})

    reader.storage.names = torn
    assert listed(reader.scan()) == listed(rows(*KEPT))


def test_a_damaged_index_costs_only_work(data):
    log = Log(data)
    log.append(rows(*HISTORY, *DELETIONS))
    log.compact()
    log.storage.write(files.INDEX, b"\xff{")
    log.append(rows(*HISTORY))
    assert listed(log.scan()) == EXPECTED
    log.compact()
    assert stored(log) == EXPECTED


def test_files_stay_few_and_rows_are_copied_few_times(tmp_path):
    log, written = Log(tmp_path), {}
    for count in range(32):
        log.append(rows(*(click("u", item, count) for item in range(10))))
        log.compact()
        written |= {file: len(pl.read_parquet(log.storage.read(file))) for file in log.files()}
        assert len(log.files()) <= 5
    before = log.files()
    log.compact()
    assert log.files() == before and log.rows() == 320 and sum(written.values()) <= 5 * 320


def test_a_killed_writers_draft_is_removed_once_it_is_old(data):
    log = Log(data)
    log.append(rows(*KEPT))
    drafts = log.storage.folder / "drafts"
    for name in ("old", "new"):
        (drafts / f"{name}.draft").touch()
    os.utime(drafts / "old.draft", (0, 0))
    log.compact()
    assert [path.stem for path in drafts.iterdir()] == ["new"]


def test_the_spool_gives_sorted_pieces_of_bounded_size(tmp_path):
    chance, spool = random.Random(0), Spool(tmp_path, piece_bytes=50_000)
    times = [chance.choice([500, chance.randrange(1000)]) for _ in range(4000)]
    everything = as_rows(pl.DataFrame({"ts": times, "type": "click", "id": range(4000)}))
    for some in everything.iter_slices(100):
        spool.add(some)
    pieces = list(spool.in_time_order())
    assert pl.concat(pieces).schema == SCHEMA and pl.concat(pieces)["ts"].is_sorted()
    assert listed(pl.concat(pieces)) == listed(everything) and max(map(len, pieces)) < 900


def test_a_command_reads_more_large_files_than_the_shell_lets_it_open(tmp_path):
    log = Log(tmp_path)
    for number in range(100):
        log.append(rows(click("u", "i", number)))
    script = "from fyke.cli import main; from fyke_core.log import files; files.COPIED_BYTES = 0; main()"
    command = [sys.executable, "-c", script, "compact", "--data", tmp_path]
    subprocess.run(["sh", "-c", 'ulimit -Sn 64 && exec "$@"', "sh", *command], check=True)
    assert (len(log.files()), log.rows()) == (1, 100)
