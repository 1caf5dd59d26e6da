"""The HTTP API's routes."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import msgspec

from fyke_core.api import Accepted, BatchRequest, BatchResult, RecallRequest, Result, SimilarRequest
from fyke_core.errors import BadInput, Unavailable, cause_of
from fyke_core.events import WireEvent, is_msgpack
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
    summary: str | None = None  # routes with one are in the OpenAPI document, with the types of their bodies
    takes: Any = None
    gives: type | None = None
    json_handler: Callable[[bytes], Awaitable[Any]] | None = None  # a faster one, for callers who want JSON


def decoding(kind: type[Any], handler: Callable[[Any], Awaitable[Any]]) -> Callable[[bytes], Awaitable[Any]]:
    """A handler of JSON or MessagePack bodies, from one of checked values."""
    from_json, from_msgpack = msgspec.json.Decoder(kind).decode, msgspec.msgpack.Decoder(kind).decode

    def handle(body: bytes) -> Awaitable[Any]:
        try:
            request = from_msgpack(body) if is_msgpack(body) else from_json(body)
        except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
            raise BadInput(f"bad request: {cause_of(error) if body else 'the body is empty'}") from None
        return handler(request)

    return handle


def constant(value: Any, **description: Any) -> Route:
    async def handle(_: bytes) -> Any:
        return value

    return Route("GET", None, handle, **description)


def api_routes(service: Service, metrics: Metrics) -> dict[str, Route]:
    def listing(metric: str, takes: type, gives: type, call: Callable[..., Awaitable[Any]], summary: str) -> Route:
        for_json = decoding(takes, partial(call, for_json=True))
        return Route("POST", Role.RECALL, decoding(takes, call), metric, summary, takes, gives, for_json)

    async def ready(_: bytes) -> Status:
        if why := service.why_unready():
            raise Unavailable(why)
        return Status("ready")

    async def exposition(_: bytes) -> Document:
        return Document(metrics.exposition(), ((b"content-type", b"text/plain; version=0.0.4; charset=utf-8"),))

    events = WireEvent | list[WireEvent]
    return {
        "/v1/recall": listing("recall", RecallRequest, Result, service.recall, "Items for a user"),
        "/v1/recall/batch": listing("recall_batch", BatchRequest, BatchResult, service.recall_batch, "Several recalls"),
        "/v1/similar": listing("similar", SimilarRequest, Result, service.recall, "Items like one item"),
        "/v1/events": Route(
            "POST", Role.EVENTS, service.ingest, "events", "Take events, all or none", events, Accepted
        ),
        "/healthz": constant(Status("ok"), summary="Whether the worker is alive", gives=Status),
        "/readyz": Route("GET", None, ready, summary="Whether it can answer recalls", gives=Status),
        "/metrics": Route("GET", Role.MONITOR, exposition, summary="Prometheus metrics of all the host's workers"),
    }
