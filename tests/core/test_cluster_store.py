"""What is particular to the store on Redis Cluster: its URL, commits that are cut short, and slots that move."""

import itertools
import uuid
from concurrent.futures import ThreadPoolExecutor, wait

import pytest

from fyke_core.errors import BadInput, Unavailable
from fyke_core.live.replica import compact_feed
from fyke_core.stores import cluster as cluster_store
from fyke_core.stores import open_redis
from fyke_core.stores.base import START
from fyke_core.stores.links import SHARDS
from tests.conftest import running
from tests.scene import NOW, click, history, names, redis_engine
from tests.services import RedisCluster
from tests.stream.feeds import counted_clicks

USERS = [bytes([shard]) * 16 for shard in range(SHARDS)]
PASSWORD = "cluster-s3cret"


@pytest.fixture(scope="module")
def servers():
    with running(RedisCluster()) as servers:
        yield servers


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(cluster_store, "ABANDONED_SECONDS", 0)


def store_on(url, timeout=30):
    return open_redis(url, uuid.uuid4().hex, timeout)


def records(version):
    return [version.to_bytes(8, "little") + user for user in USERS]


class Crash(Exception):
    pass


def crash_in(store, step):
    """Half of the commands of this step of the next commit reach Redis, and then nothing does."""
    run, steps = store.link.run, itertools.count()

    def cut_short(commands, replicated=False):
        if replicated and next(steps) == step:
            store.link.run = run
            run(commands[: len(commands) // 2])
            raise Crash
        return run(commands, replicated)

    store.link.run = cut_short


def test_users_spread_evenly_and_a_commit_leaves_nothing_behind(servers):
    store = store_on(servers.url)
    assert store.commit(USERS, records(1), None)
    assert not store.commit(USERS, [*records(2)[:-1], records(1)[-1]], b"stale")
    pattern = store.homes[0].partition(b":")[0] + b"*"
    assert sorted(len(servers.call(node, "KEYS", pattern)) for node in servers.nodes) == [21, 21, 22]


@pytest.mark.parametrize("step", range(3))
@pytest.mark.usefixtures("impatient")
def test_a_batch_whose_writer_died_counts_once_when_replayed(servers, tmp_path, step):
    engine, users = redis_engine(tmp_path, servers.url), names(100, "u")
    events = [click(user, "a", NOW - 1) for user in users]
    crash_in(engine.store, step)
    with pytest.raises(Crash):
        engine.ingest(events)
    engine.ingest(events)
    assert [history(engine, user) for user in users] == [["a"]] * 100
    assert counted_clicks(engine.store) == 100


@pytest.mark.parametrize(("step", "stands"), [(0, False), (1, False), (2, True)])
@pytest.mark.usefixtures("impatient")
def test_an_abandoned_commit_ends_as_all_or_nothing_without_a_replay(servers, tmp_path, step, stands):
    engine = redis_engine(tmp_path, servers.url)
    store = engine.store
    crash_in(store, step)
    with pytest.raises(Crash):
        store.commit(USERS, records(1), b"change")
    compact_feed(store, engine.settings)
    assert store.read(USERS).records == (records(1) if stands else [None] * SHARDS)
    assert len(store.changes(START, 10)) == stands
    assert not any(servers.call(node, "KEYS", f"{engine.settings.redis_prefix}*:next") for node in servers.nodes)


@pytest.mark.usefixtures("impatient")
def test_a_writer_that_was_taken_for_dead_writes_nothing(servers):
    store = store_on(servers.url)
    decide = store._decide

    def decide_late(*arguments):
        store.finish_abandoned()
        return decide(*arguments)

    store._decide = decide_late
    assert not store.commit(USERS, records(1), b"change")
    assert store.read(USERS) == ([None] * SHARDS, [], START)


def test_writers_that_race_across_shards_lose_no_click(servers, tmp_path):
    engine, users = redis_engine(tmp_path, servers.url), names(12, "u")
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda item: engine.ingest([click(user, item, NOW) for user in users]), names(20) * 2))
    assert [set(history(engine, user)) for user in users] == [set(names(20))] * 12
    assert counted_clicks(engine.store) == 240


def test_reads_go_on_and_writes_wait_while_a_slot_moves(servers):
    store, users = store_on(servers.url), [USERS[0], b"\0" + b"x" * 15]  # both in the feed's slot
    assert store.commit(users, records(1)[:2], b"before")
    source = servers.primary_of(store.homes[0])
    target = next(node for node in servers.nodes if node is not source)
    slot = servers.call(source, "CLUSTER", "KEYSLOT", store.homes[0])
    source_id, target_id = (servers.call(node, "CLUSTER", "MYID") for node in (source, target))

    def migrate(*keys):
        servers.call(source, "MIGRATE", "127.0.0.1", target.port, "", 0, 30_000, "KEYS", *keys)

    servers.call(target, "CLUSTER", "SETSLOT", slot, "IMPORTING", source_id)
    servers.call(source, "CLUSTER", "SETSLOT", slot, "MIGRATING", target_id)
    migrate(store.homes[0] + b"u:" + users[0])
    assert store.read(users, users)[:2] == (records(1)[:2], [0, 0])
    with ThreadPoolExecutor(1) as pool:
        writing = pool.submit(store.commit, users, records(2)[:2], b"during")
        assert not wait([writing], 0.3).done
        migrate(*servers.call(source, "CLUSTER", "GETKEYSINSLOT", slot, 10_000))
        for node in dict.fromkeys([target, *servers.nodes]):
            servers.call(node, "CLUSTER", "SETSLOT", slot, "NODE", target_id)
        assert writing.result()
    assert store.read(users).records == records(2)[:2]
    assert [entry.change for entry in store.changes(START, 10)] == [b"before", b"during"]


def test_the_url_takes_a_password_and_several_nodes(servers):
    for node in servers.nodes:
        servers.call(node, "ACL", "SETUSER", "fyke", "on", f">{PASSWORD}", "~*", "+@all")
    url = servers.url.replace("//", f"//fyke:{PASSWORD}@")
    assert store_on(url + "/0?client_name=fyke").commit(USERS, records(1), b"change")
    with servers.nodes[0].paused():
        assert len(store_on(url, timeout=1).link.primaries()) == 3
    with pytest.raises(Unavailable, match="invalid username-password") as raised:
        store_on(url.replace("fyke:", "other:")).read([])
    assert PASSWORD not in str(raised.value)


def test_the_wrong_kind_of_url_says_so(servers, redis_url):
    for node in servers.nodes:
        with pytest.raises(Unavailable, match=r"must start with redis\+cluster://"):
            store_on(node.url).read([])
    with pytest.raises(Unavailable, match="cluster support disabled"):
        store_on(redis_url.replace("redis:", "redis+cluster:")).read([])
    for url in (servers.url + ",", servers.url + "x", "unix+cluster://a"):
        with pytest.raises(BadInput, match="not a URL"):
            store_on(url)
    with pytest.raises(BadInput, match="braces"):
        open_redis(servers.url, "{mine}", 1)
