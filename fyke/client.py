"""Clients of `fyke serve`, with the calls of `Engine`."""

import asyncio
import random
import threading
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self

import httpx
import msgspec

from fyke_core.api import Accepted, BatchResult, Problem, Result
from fyke_core.errors import BadInput, FykeError, Unavailable, cause_of
from fyke_core.events import plain
from fyke_core.options.serve import Key

Events = Mapping[str, Any] | Iterable[Mapping[str, Any]]

FIRST_PAUSE_SECONDS = 0.1
_NEVER_SENT = (httpx.ConnectError, httpx.ConnectTimeout, httpx.PoolTimeout)


@dataclass(frozen=True)
class _Call[Answer]:
    path: str
    body: bytes
    answer: type[Answer]
    repeatable: bool  # whether doing it twice is as good as once


def _call[Answer](
    path: str, value: Any, answer: type[Answer], requests: Iterable[Mapping[str, Any]] = ()
) -> _Call[Answer]:
    try:
        body = msgspec.msgpack.encode(msgspec.to_builtins(value, enc_hook=plain))
    except (TypeError, ValueError, OverflowError, RecursionError) as error:
        raise BadInput(f"bad request: {cause_of(error)}") from None
    return _Call(path, body, answer, not any(request.get("mark_exposed") for request in requests))


def _list_call(path: str, request: dict[str, Any]) -> _Call[Result]:
    return _call(path, request, Result, [request])


def _batch_call(requests: Iterable[Mapping[str, Any]]) -> _Call[BatchResult]:
    listed = list(requests)
    return _call("/v1/recall/batch", {"requests": listed}, BatchResult, listed)


def _address_of(url: str) -> str:
    """The host and port, for messages."""
    with suppress(httpx.InvalidURL):
        if (parsed := httpx.URL(url)).scheme in ("http", "https") and parsed.host:
            return parsed.netloc.decode()
    raise BadInput("the server's address must be a URL such as http://127.0.0.1:8700")


class _Protocol:
    """All of a client but the waiting."""

    def __init__(self, url: str, api_key: str | None, timeout: float, retries: int) -> None:
        self._address, self._retries = _address_of(url), retries
        headers = {"content-type": "application/msgpack", "accept": "application/msgpack"}
        if api_key:
            try:  # httpx would refuse it later, and quote it
                headers["authorization"] = f"Bearer {msgspec.convert(api_key.strip(), Key)}"
            except msgspec.ValidationError:
                raise BadInput("an API key is printable ASCII, with no spaces") from None
        self.http_options: dict[str, Any] = {"base_url": url, "headers": headers, "timeout": timeout}
        self._lock, self._next_microsecond = threading.Lock(), 0

    def ingest_call(self, events: Events) -> _Call[Accepted]:
        """Events get their times here, so that a second try repeats the same events, which count once."""
        listed = [events] if isinstance(events, Mapping) else list(events)
        with self._lock:
            # They end now: the server would replace a time in the future, and differently on each try.
            first = max(time.time_ns() // 1000 - len(listed), self._next_microsecond)
            self._next_microsecond = first + len(listed)
        stamped = [
            {**event, "ts": microsecond / 1e6} if isinstance(event, Mapping) and event.get("ts") is None else event
            for microsecond, event in enumerate(listed, first)
        ]
        return _call("/v1/events", stamped, Accepted)

    def pause(self, call: _Call[Any], outcome: httpx.Response | httpx.HTTPError, attempt: int) -> float | None:
        """Seconds to wait before the next try, or None if this outcome stands."""
        is_passing = isinstance(outcome, httpx.HTTPError) or outcome.status_code in (502, 503, 504)
        if is_passing and attempt < self._retries and (call.repeatable or isinstance(outcome, _NEVER_SENT)):
            return FIRST_PAUSE_SECONDS * 2**attempt * random.uniform(0.5, 1.5)
        return None

    def answer[Answer](self, call: _Call[Answer], outcome: httpx.Response | httpx.HTTPError) -> Answer:
        if isinstance(outcome, httpx.HTTPError):
            raise Unavailable(f"no answer from Fyke at {self._address}: {str(outcome) or type(outcome).__name__}")
        try:
            if outcome.is_success:
                return msgspec.msgpack.decode(outcome.content, type=call.answer)
            reason = msgspec.msgpack.decode(outcome.content, type=Problem).error
        except msgspec.DecodeError:
            reason = f"{self._address} answered {outcome.status_code}, and not as Fyke does"
        kinds = {400: BadInput, 413: BadInput, 502: Unavailable, 503: Unavailable, 504: Unavailable}
        raise kinds.get(outcome.status_code, FykeError)(reason)


class Client:
    """Threads may share one. `timeout` is in seconds, for each try.

    A call that fails for a passing reason is tried `retries` more times, then raises Unavailable. One with
    `mark_exposed` is tried again only if it never left, since a repeat would use up a page that nobody saw.
    """

    def __init__(
        self, url: str = "http://127.0.0.1:8700", api_key: str | None = None, *, timeout: float = 10, retries: int = 2
    ) -> None:
        self._protocol = _Protocol(url, api_key, timeout, retries)
        self._http = httpx.Client(**self._protocol.http_options)

    def ingest(self, events: Events) -> int:
        """Send one event or many, and return how many were taken. If one is bad, raises BadInput and none is."""
        return self._send(self._protocol.ingest_call(events)).accepted

    def recall(self, user: str | int | None = None, k: int = 100, **options: Any) -> Result:
        """Items for a user. The options are those of `POST /v1/recall`."""
        return self._send(_list_call("/v1/recall", {"user": user, "k": k, **options}))

    def recall_batch(self, requests: Iterable[Mapping[str, Any]]) -> list[Result]:
        """Several recalls in one call."""
        return self._send(_batch_call(requests)).results

    def similar(self, item: str | int, k: int = 10, **options: Any) -> Result:
        """Items like this one. The options are those of `POST /v1/similar`."""
        return self._send(_list_call("/v1/similar", {"item": item, "k": k, **options}))

    def close(self) -> None:
        self._http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _send[Answer](self, call: _Call[Answer], attempt: int = 0) -> Answer:
        outcome: httpx.Response | httpx.HTTPError
        try:
            outcome = self._http.post(call.path, content=call.body)
        except httpx.HTTPError as error:
            outcome = error
        if pause := self._protocol.pause(call, outcome, attempt):
            time.sleep(pause)
            return self._send(call, attempt + 1)
        return self._protocol.answer(call, outcome)


class AsyncClient:
    """`Client` for asyncio."""

    def __init__(
        self, url: str = "http://127.0.0.1:8700", api_key: str | None = None, *, timeout: float = 10, retries: int = 2
    ) -> None:
        self._protocol = _Protocol(url, api_key, timeout, retries)
        self._http = httpx.AsyncClient(**self._protocol.http_options)

    async def ingest(self, events: Events) -> int:
        return (await self._send(self._protocol.ingest_call(events))).accepted

    async def recall(self, user: str | int | None = None, k: int = 100, **options: Any) -> Result:
        return await self._send(_list_call("/v1/recall", {"user": user, "k": k, **options}))

    async def recall_batch(self, requests: Iterable[Mapping[str, Any]]) -> list[Result]:
        return (await self._send(_batch_call(requests))).results

    async def similar(self, item: str | int, k: int = 10, **options: Any) -> Result:
        return await self._send(_list_call("/v1/similar", {"item": item, "k": k, **options}))

    async def close(self) -> None:
        await self._http.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def _send[Answer](self, call: _Call[Answer], attempt: int = 0) -> Answer:
        outcome: httpx.Response | httpx.HTTPError
        try:
            outcome = await self._http.post(call.path, content=call.body)
        except httpx.HTTPError as error:
            outcome = error
        if pause := self._protocol.pause(call, outcome, attempt):
            await asyncio.sleep(pause)
            return await self._send(call, attempt + 1)
        return self._protocol.answer(call, outcome)
