"""The ASGI application. It uses no framework, whose routing and middleware would cost as much as a recall."""

import asyncio
from collections.abc import Awaitable, Callable
from time import perf_counter
from typing import Any

import msgspec

from fyke_core.api import Problem
from fyke_core.events import MAX_BODY_BYTES, is_msgpack
from fyke_serving.http.routes import Document, Headers, Route
from fyke_serving.service.access import Access
from fyke_serving.service.failures import Refused, status_and_message
from fyke_serving.service.metrics import Metrics
from fyke_serving.service.service import Overloaded, Service

Message = dict[str, Any]
Receive = Callable[[], Awaitable[Message]]

MAX_HELD_BYTES = 4 * MAX_BODY_BYTES  # of all the bodies in flight
UPLOAD_SECONDS = 30
_JSON: Headers = ((b"content-type", b"application/json"),)
_MSGPACK: Headers = ((b"content-type", b"application/msgpack"),)
_to_json, _to_msgpack = msgspec.json.Encoder().encode, msgspec.msgpack.Encoder().encode


class App:
    def __init__(self, routes: dict[str, Route], service: Service, access: Access, metrics: Metrics) -> None:
        self._routes, self._service, self._access, self._metrics = routes, service, access, metrics
        self._held_bytes = 0

    async def __call__(self, scope: Message, receive: Receive, send: Callable[[Message], Awaitable[None]]) -> None:
        started, given, route = perf_counter(), dict(scope["headers"]), self._routes.get(scope["path"])
        status, accept = 200, given.get(b"accept", b"")
        in_msgpack = b"msgpack" in accept
        headers: Headers = ()
        try:
            route = self._admitted(route, scope["method"], given)
            message = await receive()
            body = await self._whole_body(message, receive) if message.get("more_body", True) else message["body"]
            in_msgpack = in_msgpack or (is_msgpack(body) and b"json" not in accept)  # the caller's own format
            handler = route.handler if in_msgpack else route.json_handler or route.handler
            self._held_bytes += len(body)
            try:
                if route.metric:
                    with self._service:
                        value = await handler(body)
                else:
                    value = await handler(body)
            finally:
                self._held_bytes -= len(body)
        except Exception as error:
            status, reason = status_and_message(error)
            value, headers = Problem(reason), _advice(status, route)
        if type(value) is Document:
            content, headers = value
        elif in_msgpack:
            content, headers = _to_msgpack(value), headers + _MSGPACK
        else:
            content, headers = _to_json(value), headers + _JSON
        headers += ((b"content-length", b"%d" % len(content)),)
        await send({"type": "http.response.start", "status": status, "headers": headers})
        await send({"type": "http.response.body", "body": content})
        if route and route.metric:
            self._metrics.observe(route.metric, status, perf_counter() - started)

    def _admitted(self, route: Route | None, method: str, given: dict[bytes, bytes]) -> Route:
        """Everything that can be refused before the body is read."""
        self._access.check_origin(given.get(b"host", b""), given.get(b"origin", b""))
        if route is None:
            raise Refused(404, "there is nothing at this path; /openapi.json lists the routes")
        if method != route.method and (method, route.method) != ("HEAD", "GET"):
            raise Refused(405, f"this path takes {route.method}")
        if route.role:
            self._access.check_key(route.role, given.get(b"authorization", b""), given.get(b"x-api-key", b""))
        _check_size(int(given.get(b"content-length", 0)))
        return route

    async def _whole_body(self, message: Message, receive: Receive) -> bytes:
        body = bytearray()
        try:
            async with asyncio.timeout(UPLOAD_SECONDS):
                while message["type"] == "http.request":
                    body += message["body"]
                    self._held_bytes += len(message["body"])
                    _check_size(len(body))
                    if not message["more_body"]:
                        return bytes(body)
                    if self._held_bytes > MAX_HELD_BYTES:
                        self._service.shed += 1
                        raise Overloaded("overloaded: too many large bodies are in flight")
                    message = await receive()
        except TimeoutError:
            raise Refused(408, f"the body didn't arrive within {UPLOAD_SECONDS} seconds") from None
        finally:
            self._held_bytes -= len(body)
        raise Refused(400, "the connection closed before the body ended")


def _check_size(size: int) -> None:
    if size > MAX_BODY_BYTES:
        raise Refused(413, f"the body is over the limit of {MAX_BODY_BYTES} bytes")


def _advice(status: int, route: Route | None) -> Headers:
    if status == 405 and route:
        return ((b"allow", b"GET, HEAD" if route.method == "GET" else route.method.encode()),)
    return {401: ((b"www-authenticate", b"Bearer"),), 503: ((b"retry-after", b"1"),)}.get(status, ())
