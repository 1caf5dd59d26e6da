"""The clients' retries, through a proxy that passes a request on to the real server and then loses the answer."""

import asyncio
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import numpy as np
import pytest

from fyke import AsyncClient, BadInput, Client, Unavailable
from fyke_core.log import Log
from tests.serving.server import ids


@pytest.fixture
def proxy(server):
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            answer = httpx.post(server.url + self.path, content=self.rfile.read(int(self.headers["content-length"])))
            proxy.requests += 1
            if proxy.requests > proxy.losses:
                self.send_response_only(answer.status_code)
                self.end_headers()
                self.wfile.write(answer.content)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as proxy:
        proxy.requests, proxy.losses, proxy.url = 0, 1, f"http://127.0.0.1:{proxy.server_port}"
        threading.Thread(target=proxy.serve_forever, args=[0.01]).start()
        yield proxy
        proxy.shutdown()


class Waited:
    """An AsyncClient with the calls of a Client."""

    def __init__(self, *arguments, **options):
        self._arguments, self._options = arguments, options

    def __getattr__(self, name):
        async def call(*arguments, **options):
            async with AsyncClient(*self._arguments, **self._options) as client:
                return await getattr(client, name)(*arguments, **options)

        return lambda *arguments, **options: asyncio.run(call(*arguments, **options))


@pytest.fixture(params=[Client, Waited])
def client(request, proxy):
    return request.param(proxy.url, timeout=60)


def test_a_repeated_ingest_sends_the_same_events(client, proxy, served_folder, engine):
    user = f"retried-{type(client).__name__}"
    assert client.ingest({"type": "click", "user": user, "item": item} for item in ("i3", "i1", "i2")) == 3
    assert proxy.requests == 2
    engine.intake.tidy()
    logged = Log(served_folder).scan().filter(user=user).sort("ts").collect()
    assert logged["item"].to_list() == ["i3", "i1", "i2"]


def test_reads_are_retried(client, proxy, engine):
    proxy.losses = 2
    assert ids(client.recall("u5", 5)) == ids(engine.recall("u5", 5))
    assert ids(client.similar("i1")) == ids(engine.similar("i1"))
    assert [len(result.items) for result in client.recall_batch([{"k": np.int64(2)}, {"k": 3}])] == [2, 3]


def test_retries_end(client, proxy):
    proxy.losses = 100
    with pytest.raises(Unavailable, match="no answer"):
        client.recall("u5")
    assert proxy.requests == 3


def test_a_marking_request_is_never_repeated(client, proxy):
    proxy.losses = 2
    with pytest.raises(Unavailable):
        client.recall("marked-once", 5, mark_exposed=True)
    with pytest.raises(Unavailable):
        client.recall_batch([{}, {"user": "marked-once", "k": 5, "mark_exposed": True}])
    assert proxy.requests == 2


def test_bad_input_is_not_retried(client, proxy):
    proxy.losses = 0
    with pytest.raises(BadInput, match=r"\$\.k"):
        client.recall("u5", k=0)
    with pytest.raises(BadInput, match="object"):
        client.recall("u5", exclude=[object()])
    assert proxy.requests == 1


def test_an_address_must_be_a_url():
    with pytest.raises(BadInput, match="URL"):
        Client("localhost:8700")
