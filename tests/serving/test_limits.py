"""Each stated limit, and damaged requests, on a server whose memory is capped."""

import http.client
import json
import shutil
import sys
from collections import Counter

import grpc
import httpx
import msgpack
import pytest

from fyke import Engine
from fyke_core.events import MAX_BODY_BYTES
from fyke_serving.rpc import fyke_pb2 as pb
from tests.faults.mutation import mutations
from tests.processes import cap_memory
from tests.serving.server import Server, eventually, metrics_of

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="NOT TESTED: capping memory needs Linux")
PLACES = 8


@pytest.fixture(scope="module")
def capped(trained_folder, tmp_path_factory):
    folder = shutil.copytree(trained_folder, tmp_path_factory.mktemp("capped") / "data")
    with Server(folder, "--grpc-port", 0, env={"FYKE_SERVE__MAX_REQUESTS": str(PLACES)}) as server:
        server.folder, client = folder, server.client()
        client.ingest({"type": "click", "user": "first", "item": "i1"})
        cap_memory(server.process.pid, 1 << 30)
        with httpx.Client(base_url=f"{server.url}/v1/", timeout=120) as server.http:
            yield server
        assert len(client.recall("u1", 5).items) == 5
        assert "MemoryError" not in server.log()


def names(count):
    return [f"n{number}" for number in range(count)]


def item(**fields):
    return {"type": "item", "item": "large", **fields}


def lists(count):
    sizes = [min(10_000, count - start) for start in range(0, count, 10_000)]
    return [{"type": "exposure", "user": "listed", "items": [1] * size} for size in sizes]


@pytest.mark.parametrize(
    ("path", "limit", "body", "named"),
    [
        ("events", 256, lambda n: {"type": "click", "user": "u" * n, "item": "i"}, "user"),
        ("events", 10_000, lambda n: {"type": "exposure", "user": "many", "items": names(n)}, "items"),
        ("events", 10_000, lambda n: {"type": "ranked", "user": "u", "items": [], "rejected": names(n)}, "rejected"),
        ("events", 1_000_000, lists, "IDs"),
        ("events", 4096, lambda n: item(title="t" * n), "title"),
        ("events", 4096, lambda n: {"type": "search", "user": "u", "query": "q" * n}, "query"),
        ("events", 4096, lambda n: item(features={"text": "t" * n}), "features"),
        ("events", 256, lambda n: item(features=dict.fromkeys(names(n), 1)), "features"),
        ("events", 1000, lambda n: item(features={"tags": names(n)}), "features"),
        ("events", 4096, lambda n: item(vector=[0.5] * n), "vector"),
        ("recall", 10_000, lambda n: {"k": n, "explain": True}, "k"),
        ("recall", 256, lambda n: {"user": "u" * n}, "user"),
        ("recall", 10_000, lambda n: {"history": names(n)}, "history"),
        ("recall", 10_000, lambda n: {"exclude": names(n)}, "exclude"),
        ("recall", 64, lambda n: {"filter": dict.fromkeys(names(n), names(1000))}, "filter"),
        ("recall", 1000, lambda n: {"filter": {"tags": names(n)}}, "filter"),
        ("recall", 8, lambda n: {"caps": dict.fromkeys(names(n), 1)}, "caps"),
        ("recall", 64, lambda n: {"fields": names(n)}, "fields"),
        ("recall", 64, lambda n: {"channels": ["trending"] * n}, "channels"),
        ("recall/batch", 1000, lambda n: {"requests": [{"k": 1}] * n}, "requests"),
        ("recall/batch", 25, lambda n: {"requests": [{"k": 10_000}] * n}, "250000"),
    ],
)
def test_a_limit_can_be_reached_and_not_passed(capped, path, limit, body, named):
    assert capped.http.post(path, content=msgpack.packb(body(limit))).status_code == 200
    refusal = capped.http.post(path, content=json.dumps(body(limit + 1)))
    assert refusal.status_code == 400
    assert named in refusal.json()["error"]


def filled(head, member, tail=b""):
    """The largest JSON body that repeats the member."""
    count = (MAX_BODY_BYTES - len(head) - len(tail)) // (len(member) + 1)
    return head + (member + b",") * (count - 1) + member + tail


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("events", lambda: b'{"type": "item", "unknown": ' + b"[" * (MAX_BODY_BYTES - 99)),
        ("events", lambda: b"\x81\xa1x" + b"\x91" * (MAX_BODY_BYTES - 99)),
        ("events", lambda: b"\xdd\xff\xff\xff\xff"),
        ("events", lambda: filled(b"[", b'{"type":""}', b"]")),
        ("events", lambda: filled(b'{"type":"exposure","user":"u","items":[', b'"ab"', b"]}")),
        ("events", lambda: msgpack.packb(lists(16_000_000))),
        ("recall", lambda: b'{"filter": {"a": ' + b'{"not":' * 1_000_000),
        ("recall", lambda: filled(b'{"history":[', b'"ab"', b"]}")),
        ("recall/batch", lambda: filled(b'{"requests":[', b"{}", b"]}")),
    ],
)
def test_a_body_that_would_swell_in_memory_is_refused(capped, path, body):
    refusal = capped.http.post(path, content=body())
    assert refusal.status_code == 400
    assert len(refusal.content) < 500


def connect(server):
    return http.client.HTTPConnection(server.url.removeprefix("http://"), timeout=120)


def test_large_bodies_are_refused_or_shed(capped):
    assert capped.http.post("recall", content=b" " * (MAX_BODY_BYTES + 1)).status_code == 413
    uploads, most = [connect(capped) for _ in range(100)], b" " * (MAX_BODY_BYTES - 2)
    for upload in uploads:  # 1.6 GB, of which none is whole yet
        upload.request("POST", "/v1/recall", most, {"content-length": str(MAX_BODY_BYTES)})
    statuses = Counter()
    for upload in uploads:
        upload.send(b"{}")
        statuses[upload.getresponse().status] += 1
        upload.close()
    assert statuses.keys() == {200, 503}
    assert statuses[200] <= 5


def test_requests_past_the_limit_are_shed(capped):
    writes = [connect(capped) for _ in range(PLACES)]
    shed = metrics_of(capped)("fyke_requests_shed_total")
    with Engine(capped.folder) as engine, engine.store.transaction():  # holds the lock, so that writes wait
        for number, write in enumerate(writes):
            write.request("POST", "/v1/events", json.dumps({"type": "click", "user": "waiter", "item": number}))
        eventually(lambda: metrics_of(capped)("fyke_requests_in_flight") == PLACES)
        for _ in range(100):
            refusal = capped.http.post("recall", content=b"{}")
            assert (refusal.status_code, refusal.json()["error"][:10]) == (503, "overloaded")
        assert httpx.get(f"{capped.url}/healthz").status_code == 200
    assert [write.getresponse().status for write in writes] == [200] * PLACES
    assert metrics_of(capped)("fyke_requests_shed_total") == shed + 100


REQUEST = {"user": "u1", "k": 9, "exclude": ["i1"], "caps": {"author": 2}, "lat": 1.5, "lon": 2.5, "fields": ["title"]}
FILTER = {"filter": {"minutes": {"lt": 30.5, "not": [3, 4]}, "age": {"lte": 1e9}, "author": ["a1", 2]}}


@pytest.mark.parametrize("encode", [lambda value: json.dumps(value).encode(), msgpack.packb], ids=["json", "msgpack"])
def test_a_damaged_request_is_answered_or_refused(capped, encode):
    request = REQUEST | FILTER | {"explain": True}
    samples = {"recall": request | {"history": [1]}, "similar": request | {"item": "i2"}}
    statuses = Counter(
        capped.http.post(path, content=body).status_code
        for seed, (path, sample) in enumerate(samples.items())
        for body in mutations(encode(sample), 400, seed)
    )
    assert statuses.keys() == {200, 400}


def test_a_damaged_grpc_request_is_answered_or_refused(capped):
    samples = {
        "Recall": pb.RecallRequest(**REQUEST, **FILTER),
        "Ingest": pb.Events(events=[item(title="t", vector=[0.5], lat=1.5, lon=2.5, features={"a": ["b"], "c": 1})]),
    }
    codes = Counter()
    with grpc.insecure_channel(capped.grpc_address) as channel:
        for method, sample in samples.items():
            for body in mutations(sample.SerializeToString(deterministic=True), 300):
                codes[channel.unary_unary(f"/fyke.v1.Fyke/{method}").future(body, 60).code().name] += 1
    assert codes.keys() == {"OK", "INVALID_ARGUMENT"}
