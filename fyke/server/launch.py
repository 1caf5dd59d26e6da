"""Starts the workers and the trainer."""

import os
import sys
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

import uvloop

from fyke.server.ports import Ports
from fyke.server.processes import Workers, start_in_background
from fyke_core.messages import configure_logging
from fyke_core.settings import Settings
from fyke_serving.service.access import Access

# A request's arithmetic is too small to share between threads, and idle ones spin on the cores of other workers.
_ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}


def serve(settings: Settings, train: bool = True, config: str | None = None) -> None:
    """Serve until SIGTERM or SIGINT. `config` is the settings file, for the trainer that embedded mode starts."""
    options, environment = settings.serve, dict(os.environ)
    Access(options)  # refuses an open address with no key, before anything binds
    ports = Ports(options)
    configure_logging(options.given_keys)
    os.environ.update(_ONE_THREAD | environment)
    with ExitStack() as stack:
        shared = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="fyke-serve-")))

        def work(on_listening: Callable[[], None]) -> None:
            from fyke.server.worker import Worker

            async def run() -> None:
                await Worker(settings, shared).run(ports, on_listening)

            uvloop.run(run())

        def on_listening() -> None:
            grpc = f", gRPC on port {ports.grpc}" if ports.grpc else ""
            print(f"Fyke is serving at {options.url(ports.http)} (console, HTTP API){grpc}", flush=True)
            if train and not settings.redis:
                stack.enter_context(start_in_background(_train_command(settings, config), environment))

        if options.workers == 1:
            work(on_listening)
        else:
            Workers(work).run(options.workers, on_listening)


def _train_command(settings: Settings, config: str | None) -> list[str]:
    flags = ["--every", str(settings.train.every_minutes), "--data", settings.data]
    return [sys.executable, "-m", "fyke", "train", *flags, *(("--config", config) if config else ())]
