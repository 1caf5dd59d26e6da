"""Settings of the serving worker."""

from typing import Annotated

import msgspec

from fyke_core.options.base import Count, Options, Positive

Port = Annotated[int, msgspec.Meta(ge=0, le=65535)]


class ServeOptions(Options):
    host: str = "127.0.0.1"
    port: Port = 8700
    grpc_port: Port | None = None
    workers: Count = 1
    api_key: str | None = None  # opens everything
    recall_key: str | None = None
    events_key: str | None = None
    console_key: str | None = None
    max_requests: Count = 1024  # in flight in one worker; more are shed with 503
    unfiltered_fallback: bool = False  # answer from trends, marked `degraded`, when user state can't be read
    reload_seconds: Positive = 1
