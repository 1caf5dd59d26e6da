"""Load on a server on loopback: as much as it will take, or at a set rate. Any failed request is an error."""

import asyncio
import gc
import itertools
import json
import random
import re
import select
import socket
import subprocess
import tempfile
import time
from collections import deque
from urllib.parse import urlsplit

import grpc
import uvloop

from tests.services import program

CONNECTIONS = 32
_CYCLE = """
local requests, sent = {}, 0
function init()
  for line in io.lines("%s") do
    local method, path, body = line:match("(%%S+) (%%S+) ?(.*)")
    requests[#requests + 1] = wrk.format(method, path, {["Content-Type"] = "application/json"}, body)
  end
end
function request()
  sent = sent + 1
  return requests[sent %% #requests + 1]
end
"""


def saturate(url: str, bodies: list[dict], seconds: int, connections: int = CONNECTIONS) -> int:
    """How many recalls wrk got answered, with a request in flight on each connection."""
    return cycle(url, [f"POST /v1/recall {json.dumps(body)}" for body in bodies], seconds, connections)


def cycle(url: str, requests: list[str], seconds: int, connections: int) -> int:
    """The same for any requests, each written as `METHOD PATH [JSON]`."""
    with tempfile.NamedTemporaryFile("w") as lines, tempfile.NamedTemporaryFile("w") as script:
        print(*requests, sep="\n", file=lines, flush=True)
        print(_CYCLE % lines.name, file=script, flush=True)
        flags = ["-t1", f"-c{connections}", f"-d{seconds}", "--timeout", "30", "-s", script.name]
        report = subprocess.check_output([program("wrk"), *flags, url], text=True)
    assert "Non-2xx" not in report and "Socket errors" not in report, report
    return int(re.search(r"(\d+) requests in", report)[1])


def saturate_grpc(address: str, messages: list[bytes], seconds: int) -> int:
    async def run() -> int:
        end, upcoming = time.monotonic() + seconds, itertools.cycle(messages)
        async with grpc.aio.insecure_channel(address) as channel:
            recall = channel.unary_unary("/fyke.v1.Fyke/Recall")

            async def keep_asking() -> int:
                answered = 0
                while time.monotonic() < end:
                    answered += bool(await recall(next(upcoming)))
                return answered

            return sum(await asyncio.gather(*(keep_asking() for _ in range(CONNECTIONS))))

    return uvloop.run(run())


def open_loop(url: str, bodies: list[dict], rate: float, seconds: int) -> list[float]:
    """Latencies of Poisson arrivals, each from when it was due, so that a stall counts against all that it delays."""
    head = "POST /v1/recall HTTP/1.1\r\nhost: 127.0.0.1\r\ncontent-type: application/json\r\ncontent-length: {}\r\n\r\n"
    requests = itertools.cycle([(head.format(len(body)) + body).encode() for body in map(json.dumps, bodies)])
    idle = deque(socket.create_connection(("127.0.0.1", urlsplit(url).port)) for _ in range(4 * CONNECTIONS))
    gc.freeze()  # a full collection in this process would count as the server's delay
    draws, busy, latencies = random.Random(0), {}, []
    gaps = (draws.expovariate(rate) for _ in range(int(rate * seconds)))
    due = deque(itertools.accumulate(gaps, initial=time.perf_counter() + 0.1))
    while due or busy:
        while due and idle and due[0] <= time.perf_counter():
            connection = idle.pop()
            connection.sendall(next(requests))
            busy[connection] = due.popleft(), bytearray()
        wait = max(due[0] - time.perf_counter(), 0) if due and idle else 1
        for connection in select.select(list(busy), [], [], wait)[0]:
            started, response = busy[connection]
            piece = connection.recv(1 << 16)
            assert piece, "the server closed a connection"
            response += piece
            if _is_whole(response):
                latencies.append(time.perf_counter() - started)
                del busy[connection]
                idle.append(connection)
    for connection in idle:
        connection.close()
    gc.unfreeze()  # or Triton, which training loads, reports its frozen objects as leaks at exit
    return latencies


def _is_whole(response: bytearray) -> bool:
    found = re.search(rb"content-length: (\d+).*?\r\n\r\n", response, re.DOTALL)
    assert not found or response.startswith(b"HTTP/1.1 200"), response[:500]
    return bool(found) and len(response) == found.end() + int(found[1])
