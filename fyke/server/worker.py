"""One serving process: its parts, and their start and end."""

import asyncio
import gc
import logging
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Any

import uvicorn

from fyke.intake import Intake
from fyke.server.ports import Ports
from fyke.server.rehearsal import Rehearsal, rehearse_on_real_items
from fyke_core.follower import Follower
from fyke_core.settings import Settings
from fyke_core.shelf import Shelf
from fyke_core.stores import open_store
from fyke_serving.console.routes import console_routes
from fyke_serving.console.timeline import Timeline
from fyke_serving.http.app import App
from fyke_serving.http.openapi import openapi
from fyke_serving.http.protocol import OneWriteProtocol
from fyke_serving.http.routes import Route, api_routes, constant
from fyke_serving.model import Model
from fyke_serving.recaller import Recaller
from fyke_serving.service.access import Access
from fyke_serving.service.metrics import Metrics
from fyke_serving.service.reader import Audit, Reader
from fyke_serving.service.service import DRAIN_SECONDS, Service

logger = logging.getLogger("fyke.serve")

PATIENT_SECONDS = 10  # for Redis, off the path of a recall
SHOWN_DEAD_LETTERS = 20
# A kernel gives up the GIL, and a busy background thread may keep it this long: Python's 5 ms is a request's budget.
SWITCH_SECONDS = 0.0001


class Worker:
    def __init__(self, settings: Settings, shared: Path) -> None:
        self._settings, self._access = settings, Access(settings.serve)
        patient_store, rehearsal = open_store(settings, PATIENT_SECONDS), Rehearsal(settings)
        self._intake = Intake(patient_store, settings)
        self._models = Follower(Shelf(settings.data), lambda bundle: rehearsal.of(Model.of(settings, bundle)))
        self._recaller = Recaller(open_store(settings, settings.serve.store_seconds), settings, self._models.refresh())
        reader = Reader(self._recaller, patient_store, _audit_of(settings))
        self._service = Service(settings, reader, self._intake, shared)
        self._metrics = Metrics(self._service, self._recaller, self._models, shared)
        self._timeline = Timeline(self._metrics)

    async def run(self, ports: Ports, on_listening: Callable[[], None]) -> None:
        """Serve until SIGTERM or SIGINT, then finish the requests in flight."""
        reader = self._service.reader
        await reader.poll()
        if not reader.outage:
            rehearse_on_real_items(self._recaller)
        parts = self._service, self._access, self._metrics
        async with AsyncExitStack() as stack:
            stack.callback(self._intake.close)
            for chore in (reader.keep_current(), self._timeline.keep_recording()):
                stack.callback(asyncio.create_task(chore).cancel)
            app, listener = App(self._routes(), *parts), ports.listen()
            if ports.grpc:
                from fyke_serving.rpc.server import serving_grpc

                await stack.enter_async_context(serving_grpc(ports.grpc_address, ports.is_shared, *parts))
            gc.freeze()  # full collections would otherwise walk all that Numba has loaded, for tens of milliseconds
            gc.set_threshold(20_000)  # a request makes few cycles, and by default every batch is walked
            sys.setswitchinterval(SWITCH_SECONDS)
            threading.Thread(target=self._follow_bundles, name="fyke-reload", daemon=True).start()
            await _serve_http(app, listener, on_listening)

    def _routes(self) -> dict[str, Route]:
        routes = api_routes(self._service, self._metrics)
        routes["/openapi.json"] = constant(openapi(routes, self._settings))
        shown = self._service, self._recaller, self._metrics, self._timeline
        return routes | console_routes(*shown, self._consumer_lag, self._dead_letters)

    def _consumer_lag(self) -> Any:
        from fyke_stream.monitor import consumer_lag  # the Kafka client is slow to load

        return consumer_lag(self._settings)

    def _dead_letters(self) -> Any:
        from fyke_stream.monitor import dead_letters

        return dead_letters(self._settings, SHOWN_DEAD_LETTERS)

    def _follow_bundles(self) -> None:
        retired: list[Model] = []
        while True:
            time.sleep(self._settings.serve.reload_seconds)
            retired.clear()  # so it is this thread that unmaps a bundle, once no request uses it
            try:
                model = self._models.refresh()
                if model is not self._recaller.model:
                    model.link(self._recaller.replica.live)
                    retired.append(self._recaller.model)
                    self._recaller.model = model
                    logger.info("serving bundle %s", model.version)
                if not self._settings.redis:
                    self._intake.learners.refresh()  # loads torch now, so that a click needn't
            except OSError as error:
                logger.error("can't look for a new bundle: %s", error)


def _audit_of(settings: Settings) -> Audit | None:
    if not settings.redis:
        return None
    from fyke_stream.kafka.audit import LedgerAudit  # the Kafka client is slow to load

    return LedgerAudit(settings, settings.serve.store_seconds)


async def _serve_http(app: App, listener: socket.socket, on_listening: Callable[[], None]) -> None:
    config = uvicorn.Config(
        app,
        interface="asgi3",
        http=OneWriteProtocol,
        ws="none",
        lifespan="off",
        log_config=None,
        log_level="warning",
        access_log=False,
        proxy_headers=False,
        server_header=False,
        date_header=False,
        timeout_keep_alive=75,  # longer than clients and proxies keep theirs, so that it is they who close
        timeout_graceful_shutdown=DRAIN_SECONDS,
    )
    server = uvicorn.Server(config)
    for number in (signal.SIGINT, signal.SIGTERM):  # uvicorn raises the signal again as it ends, under this handler
        signal.signal(number, server.handle_exit)
    on_listening()
    await server.serve([listener])
