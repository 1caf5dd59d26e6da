"""The console's files and the calls behind them."""

import asyncio
import time
from collections.abc import Callable
from functools import partial
from importlib.resources import files
from typing import Any

from fyke_core.api import RecallRequest
from fyke_serving.console import views
from fyke_serving.console.timeline import Timeline
from fyke_serving.http.routes import Document, Route, constant, decoding
from fyke_serving.recaller import Recaller
from fyke_serving.service.access import Role
from fyke_serving.service.metrics import Metrics
from fyke_serving.service.service import Service

KAFKA_SECONDS = 3  # between two looks at the brokers, however many consoles are open
_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}
# Even if markup slipped into the page, it could run nothing and send nothing anywhere.
_GUARDS = (
    (b"content-security-policy", b"default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"),
    (b"x-content-type-options", b"nosniff"),
    (b"cache-control", b"no-cache"),
)


def console_routes(
    service: Service,
    recaller: Recaller,
    metrics: Metrics,
    timeline: Timeline,
    consumer_lag: Callable[[], Any],
    dead_letters: Callable[[], Any],
) -> dict[str, Route]:
    """The last two ask Kafka, and may block."""

    async def overview(_: bytes) -> views.Overview:
        return views.overview(recaller, metrics.merged(), timeline.points, service.why_unready())

    async def look(view: Callable[[Recaller, Any], views.Feed], query: Any) -> views.Feed:
        return service.reader.look(partial(view, recaller, query))

    return _files() | {
        "/console/overview": Route("GET", Role.MONITOR, overview),
        "/console/lag": Route("GET", Role.MONITOR, _Shared(consumer_lag)),
        "/console/dead-letters": Route("GET", Role.CONSOLE, _Shared(dead_letters)),
        "/console/user": Route("POST", Role.CONSOLE, decoding(views.UserQuery, partial(look, views.inspected))),
        "/console/feed": Route("POST", Role.CONSOLE, decoding(RecallRequest, partial(look, views.feed))),
    }


def _files() -> dict[str, Route]:
    routes = {}
    for file in files(__package__).joinpath("static").iterdir():
        if kind := _TYPES.get(file.name.rpartition(".")[2]):
            document = Document(file.read_bytes(), ((b"content-type", f"{kind}; charset=utf-8".encode()), *_GUARDS))
            routes["/" if file.name == "index.html" else f"/console/{file.name}"] = constant(document)
    return routes


class _Shared:
    """A blocking call, run in a thread. Its outcome goes to all who ask while it runs, or shortly after it began."""

    def __init__(self, call: Callable[[], Any]) -> None:
        self._call, self._began = call, 0.0
        self._outcome: asyncio.Future[Any] | None = None

    async def __call__(self, _: bytes) -> Any:
        if self._outcome is None or (self._outcome.done() and time.monotonic() > self._began + KAFKA_SECONDS):
            self._began, self._outcome = time.monotonic(), asyncio.ensure_future(asyncio.to_thread(self._call))
        return await asyncio.shield(self._outcome)
