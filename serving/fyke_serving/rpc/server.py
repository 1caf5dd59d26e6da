"""The gRPC server, with health checks and reflection. It runs on the worker's event loop."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from time import perf_counter
from typing import Any, NamedTuple

import grpc
import msgspec
from google.protobuf.message import DecodeError, Message
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from fyke_core.api import BatchRequest, RecallRequest, SimilarRequest, request_from
from fyke_core.errors import BadInput
from fyke_core.events import MAX_BODY_BYTES
from fyke_serving.rpc import fyke_pb2 as pb
from fyke_serving.rpc.convert import as_plain, serialized
from fyke_serving.service.access import Access, Role
from fyke_serving.service.failures import status_and_message
from fyke_serving.service.metrics import Metrics
from fyke_serving.service.reader import POLL_SECONDS
from fyke_serving.service.service import DRAIN_SECONDS, Service

SERVICE = pb.DESCRIPTOR.services_by_name["Fyke"].full_name
_CODES = {
    400: grpc.StatusCode.INVALID_ARGUMENT,
    401: grpc.StatusCode.UNAUTHENTICATED,
    403: grpc.StatusCode.PERMISSION_DENIED,
    500: grpc.StatusCode.INTERNAL,
    503: grpc.StatusCode.UNAVAILABLE,
}


class _Method(NamedTuple):
    metric: str
    role: Role
    request: type[Message]
    reply: type[Message]
    answer: Callable[[dict[str, Any]], Awaitable[msgspec.Struct]]


def _methods(service: Service) -> dict[str, _Method]:
    def checked(kind: type[msgspec.Struct], call: Callable[[Any], Awaitable[Any]]) -> Callable[[Any], Awaitable[Any]]:
        return lambda fields: call(request_from(kind, fields))

    def ingest(fields: dict[str, Any]) -> Awaitable[msgspec.Struct]:
        return service.ingest(msgspec.msgpack.encode(fields.get("events", [])))

    recall, similar = checked(RecallRequest, service.recall), checked(SimilarRequest, service.recall)
    batch = checked(BatchRequest, service.recall_batch)
    return {
        "Recall": _Method("recall", Role.RECALL, pb.RecallRequest, pb.Result, recall),
        "RecallBatch": _Method("recall_batch", Role.RECALL, pb.BatchRequest, pb.BatchResult, batch),
        "Similar": _Method("similar", Role.RECALL, pb.SimilarRequest, pb.Result, similar),
        "Ingest": _Method("events", Role.EVENTS, pb.Events, pb.Accepted, ingest),
    }


def _handler(method: _Method, service: Service, access: Access, metrics: Metrics) -> grpc.RpcMethodHandler:
    async def handle(body: bytes, context: grpc.aio.ServicerContext) -> bytes:
        started, status, reply = perf_counter(), 200, b""
        try:
            if access.has_keys:
                given = dict(context.invocation_metadata())
                access.check_key(
                    method.role, *(given.get(name, "").encode() for name in ("authorization", "x-api-key"))
                )
            with service:
                answer = await method.answer(_fields(method.request, body))
            reply = serialized(method.reply, answer)
        except Exception as error:
            status, reason = status_and_message(error)
            context.set_code(_CODES[status])
            context.set_details(reason[:1000])  # it travels in a header
        metrics.observe(method.metric, status, perf_counter() - started)
        return reply

    return grpc.unary_unary_rpc_method_handler(handle)


def _fields(kind: type[Message], body: bytes) -> dict[str, Any]:
    try:
        return as_plain(kind.FromString(body))
    except (DecodeError, ValueError) as error:
        raise BadInput(f"bad request: {error}") from None


@asynccontextmanager
async def serving_grpc(
    address: str, is_shared: bool, service: Service, access: Access, metrics: Metrics
) -> AsyncIterator[None]:
    """`is_shared` says whether other workers listen at the address too."""
    options = {"grpc.so_reuseport": int(is_shared), "grpc.max_receive_message_length": MAX_BODY_BYTES}
    server, checker = grpc.aio.server(options=options.items()), health.aio.HealthServicer()
    handlers = {name: _handler(method, service, access, metrics) for name, method in _methods(service).items()}
    server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler(SERVICE, handlers)])
    health_pb2_grpc.add_HealthServicer_to_server(checker, server)
    reflection.enable_server_reflection((SERVICE, health.SERVICE_NAME, reflection.SERVICE_NAME), server)
    try:
        server.add_insecure_port(address)
    except RuntimeError:
        raise BadInput(f"can't listen on {address}; see --grpc-port") from None
    reporting = asyncio.create_task(_report_health(checker, service))
    await server.start()
    try:
        yield
    finally:
        reporting.cancel()
        await checker.enter_graceful_shutdown()
        await server.stop(DRAIN_SECONDS)


async def _report_health(checker: Any, service: Service) -> None:
    statuses, reported = health_pb2.HealthCheckResponse, None
    while True:
        status = statuses.NOT_SERVING if service.why_unready() else statuses.SERVING
        for name in ("", SERVICE) if status != reported else ():
            await checker.set(name, status)
        reported = status
        await asyncio.sleep(POLL_SECONDS)
