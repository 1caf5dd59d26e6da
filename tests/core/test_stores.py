"""One suite for every store."""

import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial

import pytest
import redis

from fyke_core.settings import Settings
from fyke_core.stores import open_store
from fyke_core.stores.base import LIFE_VERSIONS, START, Snapshot, number_of
from fyke_core.stores.sqlite import SqliteStore
from tests.conftest import running
from tests.services import Redis
from tests.serving.server import eventually

A, B = b"a" * 16, b"{b}:\0\xff" + b"b" * 10


@pytest.fixture(params=["sqlite", "redis", "redis_cluster"])
def settings(request, tmp_path):
    url = None if request.param == "sqlite" else request.getfixturevalue(f"{request.param}_url")
    return Settings(data=str(tmp_path), redis=url, redis_prefix=uuid.uuid4().hex)


@pytest.fixture
def store(settings):
    with closing(open_store(settings)) as store:
        yield store


def record(version, body=b""):
    return version.to_bytes(8, "little") + body


def append(store, *changes):
    for change in changes:
        assert store.commit([], [], change)
    return store.read([]).head


def test_an_empty_store(store):
    assert store.read([A, B], [A]) == ([None, None], [0], START)
    assert (store.changes(START, 10), store.snapshot(), store.backlog()) == ([], None, (0, 0))


def test_records_come_back_in_the_order_asked_after_reopening(store, settings):
    users = [i.to_bytes(16, "little") for i in range(1200)]
    assert store.commit(users, [record(1, user) for user in users], None)
    with closing(open_store(settings)) as again:
        assert again.read([B, *users[::-1], users[0]]).records == [
            None,
            *(record(1, u) for u in [*users[::-1], users[0]]),
        ]


@pytest.mark.parametrize("version", [1, 3])
def test_one_stale_record_stops_the_whole_commit(store, version):
    assert store.commit([A], [record(1, b"first")], b"one")
    assert not store.commit([B, A], [record(1), record(version, b"second")], b"two")
    assert store.read([A, B]).records == [record(1, b"first"), None]
    assert [entry.change for entry in store.changes(START, 10)] == [b"one"]


def test_racing_writers_lose_no_update(store):
    def add_one(_):
        while True:
            version = int.from_bytes(store.read([A]).records[0] or b"", "little")
            if store.commit([A], [record(version + 1)], b"x"):
                return

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(add_one, range(100)))
    reading = store.read([A])
    assert (reading.records, number_of(reading.head)) == ([record(100)], 100)


def test_counters_count_once_started_and_never_skip(store):
    assert store.read([], [A]).counters == [0]
    assert store.start_counters([A]) == [0]
    with ThreadPoolExecutor(4) as pool:
        counts = list(pool.map(lambda _: store.read([A], [B, A]).counters, range(40)))
    assert sorted(counts) == [[0, count] for count in range(1, 41)]
    assert store.start_counters([B, A]) == [0, 40]


def test_the_feed_is_a_chain(store):
    head = append(store, b"1", b"2", b"3")
    first, second, third = store.changes(START, 10)
    assert [first.follows, second.follows, third.follows, head] == [
        START,
        first.position,
        second.position,
        third.position,
    ]
    assert store.changes(first.position, 1) == [second]


def test_a_snapshot_trims_the_feed_up_to_the_one_before(store):
    early, late = append(store, b"1", b"2"), append(store, b"3", b"4")
    body = bytes(range(256)) * 40_000
    assert store.backlog() == (4, 0)
    store.save_snapshot(Snapshot(early, b"early"))
    store.save_snapshot(Snapshot(late, body))
    store.save_snapshot(Snapshot(early, b"from a slower worker"))
    append(store, b"5")
    assert store.snapshot() == (late, body)
    assert [entry.change for entry in store.changes(START, 10)] == [b"3", b"4", b"5"]
    assert store.backlog() == (1, len(body))


def test_users_are_listed_and_expire_unless_they_changed(store):
    others = [i.to_bytes(16, "little") for i in range(4500)]
    store.commit([A, B, *others], [record(1, b"old")] * 4502, None)
    assert {user for some in store.users() for user in some} == {A, B, *others}
    users = [A, B, others[0]]
    store.start_counters(users)
    store.commit([others[0]], [record(2, b"back")], None)
    assert store.expire(users, [record(2), record(2, b"tombstone"), record(2)]) == 2
    assert store.read(users, users)[:2] == ([None, record(2, b"tombstone"), record(2, b"back")], [0, 0, 1])


def test_a_record_that_expired_and_regrew_has_changed(store):
    first, second = 5 * LIFE_VERSIONS, (2**20 - 1) * LIFE_VERSIONS
    assert store.commit([A], [record(first + 1)], None)
    assert store.expire([A], [record(first + 2)]) == 1
    assert not store.commit([A], [record(first + 2)], None)
    assert store.commit([A], [record(second + 1)], None)
    assert not store.commit([A], [record(first + 2)], None)
    assert store.commit([A], [record(second + 2)], None)


def test_clearing_leaves_an_empty_store(store):
    store.commit([A], [record(1)], b"1")
    store.save_snapshot(Snapshot(store.read([]).head, b"body"))
    store.clear()
    assert (store.read([A]), store.changes(START, 10), store.snapshot()) == (([None], [], START), [], None)


def test_a_connection_that_redis_closed_for_being_idle_fails_no_call():
    with running(Redis("--timeout", "1")) as server, redis.from_url(server.url) as watcher:
        store = open_store(Settings(redis=server.url))
        assert store.read([A]).records == [None]
        eventually(lambda: watcher.info("clients")["connected_clients"] == 1)
        assert store.read([A]).records == [None]


@pytest.mark.parametrize("rival", ["the same store", "another thread", "another store"])
def test_a_write_since_the_last_read_is_noticed(store, settings, rival):
    assert store.commit([A, B], [record(1), record(1)], None)
    assert store.read([A, B]).records == [record(1), record(1)]
    with closing(open_store(settings)) as other, ThreadPoolExecutor(1) as pool:
        write = partial((other if rival == "another store" else store).commit, [A], [record(2, b"rival")], None)
        assert pool.submit(write).result() if rival == "another thread" else write()
    assert not store.commit([A, B], [record(2), record(2)], None)


def test_what_was_read_in_an_undone_transaction_is_forgotten(tmp_path):
    with closing(SqliteStore(tmp_path)) as store:
        with pytest.raises(KeyboardInterrupt), store.transaction():
            assert store.commit([A], [record(1)], None) and store.read([A, B]).records[0]
            raise KeyboardInterrupt
        assert not store.commit([A], [record(2)], None)
