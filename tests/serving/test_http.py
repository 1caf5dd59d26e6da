import asyncio
import http.client
import json
import socket
from concurrent.futures import ThreadPoolExecutor

import httpx
import msgpack
import pytest

from fyke import AsyncClient, BadInput
from fyke_core.events import MAX_BODY_BYTES
from tests.serving.server import ids


@pytest.mark.parametrize(
    "options",
    [
        {"user": "u1"},
        {"user": "u2", "k": 7, "explain": True, "fields": ["title", "minutes"]},
        {"history": ["i1", "i2"], "exclude": ["i3"], "channels": ["itemcf"]},
        {"user": "u3", "filter": {"minutes": {"lt": 20}}, "caps": {"author": 1}},
        {"user": "u4", "scenario": "home"},
    ],
)
def test_json_and_msgpack_give_the_engines_answer(server, engine, options):
    expected = engine.recall(**options)
    answer = server.client().recall(**options)
    assert expected.items
    assert (answer.items, answer.model, answer.variant) == (expected.items, expected.model, expected.variant)
    as_json = httpx.post(f"{server.url}/v1/recall", json=options).json()
    assert [(item["id"], item["score"], tuple(item["channels"])) for item in as_json["items"]] == [
        (item.id, item.score, item.channels) for item in expected.items
    ]


def test_similar_and_batch_give_the_engines_answers(server, engine):
    client, requests = server.client(), [{"user": f"u{number}", "k": 5} for number in range(150)]
    assert client.similar("i1").items == engine.similar("i1").items != []
    assert list(map(ids, client.recall_batch(requests))) == list(map(ids, engine.recall_batch(requests)))
    assert client.recall_batch([]) == []


def test_the_answer_follows_accept_or_else_the_body(server):
    def kind(body, accept="*/*"):
        return httpx.post(f"{server.url}/v1/recall", content=body, headers={"accept": accept}).headers["content-type"]

    assert kind(b"{}") == kind(msgpack.packb({}), "application/json") == "application/json"
    assert kind(msgpack.packb({})) == kind(b"{}", "application/msgpack") == "application/msgpack"


def test_a_click_changes_the_next_recall(server):
    client = server.client()
    before = ids(client.recall("newcomer", 10))
    assert client.ingest({"type": "click", "user": "newcomer", "item": before[0]}) == 1
    after = client.recall("newcomer", 10)
    assert before[0] not in ids(after)
    assert "itemcf" in after.items[0].channels


def test_odd_ids_come_back_unchanged(server):
    odd = ["a:1", "a/1", "{a}", "007", "é", 'quote"back\\slash', "line\nbreak\0", "😀", "x" * 200]
    server.client().ingest({"type": "item", "item": item, "features": {"odd": "yes"}} for item in odd)
    answer = httpx.post(f"{server.url}/v1/recall", json={"filter": {"odd": "yes"}}).json()
    assert sorted(item["id"] for item in answer["items"]) == sorted(odd)


@pytest.mark.parametrize(
    ("path", "body", "cause"),
    [
        ("recall", b"", "empty"),
        ("recall", b"{", "truncated"),
        ("recall", b'{"user": "\xff"}', "UTF-8"),
        ("recall", b'{"k": 0}', "$.k"),
        ("recall", b'{"usr": "a"}', "`usr`"),
        ("recall", b'{"channels": ["nope"]}', "no channel `nope`"),
        ("recall", b'{"channels": ["swing"]}', "isn't trained"),
        ("recall", b'{"scenario": "nope"}', "no scenario `nope`"),
        ("recall", b'{"mark_exposed": true}', "needs a `user`"),
        ("recall/batch", b'{"requests": [{}, {"k": "x"}]}', "requests[1].k"),
        ("recall/batch", json.dumps({"requests": [{"k": 10_000}] * 26}).encode(), "in all"),
        ("similar", b"{}", "`item`"),
        ("events", b'[{"type": "user", "user": "a"}, {"type": "click", "user": "a"}]', "event 1: field `item`"),
        pytest.param("events", b'{"type": "x", "y": ' + b"[" * 100_000, "event 0", id="nesting"),
        ("events", '{"type": "click", "user": "u", "item": "i", "author": 99999999999999999999}', "64 bits"),
    ],
)
def test_a_bad_request_is_told_its_cause(server, path, body, cause):
    response = httpx.post(f"{server.url}/v1/{path}", content=body)
    assert response.status_code == 400
    assert cause in response.json()["error"]


def test_one_bad_event_keeps_its_whole_batch_out(server, engine):
    with pytest.raises(BadInput, match="event 1"):
        server.client().ingest([{"type": "click", "user": "spoiled", "item": "i1"}, {"type": "click"}])
    assert engine.user("spoiled").history == []


def test_wrong_paths_and_methods(server):
    assert httpx.get(f"{server.url}/v1/nothing").status_code == 404
    refused = httpx.get(f"{server.url}/v1/recall")
    assert (refused.status_code, refused.headers["allow"]) == (405, "POST")
    assert httpx.head(f"{server.url}/healthz").status_code == httpx.get(f"{server.url}/readyz").status_code == 200


def test_a_body_over_the_limit_is_refused_with_or_without_a_length(server):
    connection = http.client.HTTPConnection(server.url.removeprefix("http://"), timeout=30)
    connection.request("POST", "/v1/events", headers={"content-length": str(MAX_BODY_BYTES + 1)})
    assert connection.getresponse().status == 413
    connection.close()
    pieces = (b" " * (1 << 20) for _ in range((MAX_BODY_BYTES >> 20) + 1))
    assert httpx.post(f"{server.url}/v1/recall", content=pieces, timeout=30).status_code == 413
    assert httpx.post(f"{server.url}/v1/recall", content=b" " * (MAX_BODY_BYTES - 2) + b"{}").status_code == 200


def test_a_caller_who_waits_for_leave_to_send_the_body_gets_it(server):
    with socket.create_connection(("127.0.0.1", httpx.URL(server.url).port), timeout=30) as connection:
        headers = b"host: localhost\r\nexpect: 100-continue\r\ncontent-length: 2\r\n"
        connection.sendall(b"POST /v1/recall HTTP/1.1\r\n" + headers + b"\r\n")
        assert connection.recv(100).startswith(b"HTTP/1.1 100 ")
        connection.sendall(b"{}")
        assert connection.recv(100).startswith(b"HTTP/1.1 200 ")


def test_requests_that_arrive_together_each_get_their_own_answer(server, engine):
    async def ask():
        async with AsyncClient(server.url, timeout=60) as client:
            calls = [client.recall(f"u{n}", 5, channels=None if n % 4 else ["nope"]) for n in range(80)]
            return await asyncio.gather(*calls, return_exceptions=True)

    for n, answer in enumerate(asyncio.run(ask())):
        assert ids(answer) == ids(engine.recall(f"u{n}", 5)) if n % 4 else isinstance(answer, BadInput)


def test_concurrent_writes_all_land(server, engine):
    client = server.client()
    with ThreadPoolExecutor(16) as pool:
        list(pool.map(client.ingest, ({"type": "click", "user": "crowd", "item": f"i{n}"} for n in range(100))))
    assert len(engine.user("crowd").history) == 100


def test_one_users_concurrent_pages_are_disjoint_across_workers(keyed_server, keys):
    def page(_):
        with keyed_server.client(keys["recall"]) as client:  # a connection each, so that both workers take part
            return ids(client.recall("pager", 10, mark_exposed=True))

    with ThreadPoolExecutor(12) as pool:
        shown = [item for page in pool.map(page, range(24)) for item in page]
    assert len(set(shown)) == len(shown) == 240


def test_a_users_pages_in_one_batch_are_disjoint(server):
    results = server.client().recall_batch([{"user": "batch-pager", "k": 10, "mark_exposed": True}] * 3)
    assert len({item for result in results for item in ids(result)}) == 30
