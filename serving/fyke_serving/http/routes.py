"""The HTTP API's routes."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import msgspec

from fyke_core.api import BatchRequest, RecallRequest, SimilarRequest
from fyke_core.errors import BadInput, Unavailable
from fyke_core.events import is_msgpack
from fyke_serving.service.access import Role
from fyke_serving.service.metrics import Metrics
from fyke_serving.service.service import Service

Headers = tuple[tuple[bytes, bytes], ...]


class Document(NamedTuple):
    """A response that is already bytes. Anything else that a handler gives is encoded as the caller asks."""

    body: bytes
    headers: Headers


class Status(msgspec.Struct):
    status: str


@dataclass(frozen=True, slots=True)
class Route:
    method: str
    role: Role | None  # None: open to all
    handler: Callable[[bytes], Awaitable[Any]]  # takes the request's body
    metric: str | None = None  # its label in metrics. Routes with one are the load: they are shed under overload


def decoding(kind: type, handler: Callable[[Any], Awaitable[Any]]) -> Callable[[bytes], Awaitable[Any]]:
    """A handler of JSON or MessagePack bodies, from one of checked values."""
    from_json, from_msgpack = msgspec.json.Decoder(kind).decode, msgspec.msgpack.Decoder(kind).decode

    def handle(body: bytes) -> Awaitable[Any]:
        try:
            request = from_msgpack(body) if is_msgpack(body) else from_json(body)
        except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
            raise BadInput(f"bad request: {error if body else 'the body is empty'}") from None
        return handler(request)

    return handle


def constant(value: Any) -> Route:
    async def handle(_: bytes) -> Any:
        return value

    return Route("GET", None, handle)


def api_routes(service: Service, metrics: Metrics) -> dict[str, Route]:
    async def ready(_: bytes) -> Status:
        if why := service.why_unready():
            raise Unavailable(why)
        return Status("ready")

    async def exposition(_: bytes) -> Document:
        return Document(metrics.exposition(), ((b"content-type", b"text/plain; version=0.0.4; charset=utf-8"),))

    return {
        "/v1/recall": Route("POST", Role.RECALL, decoding(RecallRequest, service.recall), "recall"),
        "/v1/recall/batch": Route("POST", Role.RECALL, decoding(BatchRequest, service.recall_batch), "recall_batch"),
        "/v1/similar": Route("POST", Role.RECALL, decoding(SimilarRequest, service.recall), "similar"),
        "/v1/events": Route("POST", Role.EVENTS, service.ingest, "events"),
        "/healthz": constant(Status("ok")),
        "/readyz": Route("GET", None, ready),
        "/metrics": Route("GET", Role.MONITOR, exposition),
    }
