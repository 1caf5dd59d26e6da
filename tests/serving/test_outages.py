"""Serving from real Redis and Kafka, with no stream worker."""

import uuid

import httpx
import pytest

from fyke import Engine, Unavailable
from fyke.demo.world import World
from fyke.status import examine
from fyke_core.settings import load_settings
from tests.conftest import running
from tests.services import Redis
from tests.serving.server import Server, eventually, ids, metrics_of

PASSWORD = "redis-s3cret"


@pytest.fixture
def redis(tmp_path):
    with running(Redis("--appendonly", "yes", "--requirepass", PASSWORD)) as redis:
        redis.url = redis.url.replace("//", f"//:{PASSWORD}@")
        with Engine(tmp_path, redis=redis.url, kafka="127.0.0.1:1") as engine:  # `load` goes around Kafka
            engine.load(World(items=50, users=20).rows(200))
        yield redis


def status(server, path):
    return httpx.get(server.url + path, timeout=60).status_code


def problems(folder, server, **flags):
    return {
        f.part: f.found for f in examine(load_settings(data=str(folder), **flags), server.url) if f.level == "problem"
    }


def test_recall_answers_503_while_redis_is_away_and_recovers(redis, tmp_path):
    with Server(tmp_path, "--redis", redis.url) as server:
        client = server.client()
        expected = ids(client.recall("u1", 5))

        def check_refusals():
            for _ in range(20):
                with pytest.raises(Unavailable, match="Redis at 127") as raised:
                    client.recall("u1")
                assert PASSWORD not in str(raised.value)
            assert (status(server, "/healthz"), status(server, "/readyz")) == (200, 503)

        def check_recovery():
            eventually(lambda: status(server, "/readyz") == 200)
            assert ids(client.recall("u1", 5)) == expected

        with redis.paused():
            check_refusals()
        check_recovery()
        redis.stop()
        check_refusals()
        assert problems(tmp_path, server, redis=redis.url).keys() == {"state", "server"}
        redis.start()
        check_recovery()
        assert "recall is available again" in server.log()
        assert PASSWORD not in server.log()


def test_a_server_that_starts_without_redis_waits_and_can_fall_back(redis, tmp_path):
    redis.stop()
    with Server(tmp_path, "--redis", redis.url, env={"FYKE_SERVE__UNFILTERED_FALLBACK": "true"}) as server:
        client = server.client()
        assert status(server, "/readyz") == 503
        redis.start()
        eventually(lambda: status(server, "/readyz") == 200)
        assert not client.recall("u1", 5).degraded
        redis.stop()
        fallback = client.recall("u1", 5)
        assert fallback.degraded
        assert len(fallback.items) == 5
        assert metrics_of(server)("fyke_degraded_answers_total") == 1
        with pytest.raises(Unavailable):
            client.recall("u1", 5, mark_exposed=True)


def test_pages_are_disjoint_with_no_stream_worker_and_status_says_it_is_missing(redis, kafka_address, tmp_path):
    prefix = uuid.uuid4().hex
    flags, env = ("--redis", redis.url, "--kafka", kafka_address), {"FYKE_STREAM__TOPIC_PREFIX": prefix}
    with Server(tmp_path, *flags, env=env, python_flags=["-X", "importtime"]) as server:
        client = server.client()
        pages = [ids(client.recall("pager", 10, mark_exposed=True)) for _ in range(6)]
        shown = [item for page in pages for item in page]
        assert pages[-1] == []
        assert 48 <= len(set(shown)) == len(shown)  # the filter may wrongly stop one in a hundred
        assert client.ingest({"type": "click", "user": "u1", "item": "i1"}) == 1
        assert httpx.get(f"{server.url}/console/lag", timeout=60).json()[f"{prefix}.state"] == 6
        found = problems(tmp_path, server, redis=redis.url, kafka=kafka_address, stream={"topic_prefix": prefix})
        assert "none is being applied" in found["kafka"]
        imported = {line.rpartition("|")[2].strip().partition(".")[0] for line in server.log().splitlines()}
        assert "kafka" in imported
        assert not imported & {"faust", "fyke_offline", "torch"}
