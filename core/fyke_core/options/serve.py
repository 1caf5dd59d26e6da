"""Settings of the serving worker."""

from typing import Annotated

import msgspec

from fyke_core.options.base import Count, Options, Positive

Port = Annotated[int, msgspec.Meta(ge=0, le=65535)]
Key = Annotated[str, msgspec.Meta(pattern=r"^[!-~]+\Z")]  # what a header can carry: ASCII, with no spaces


class ServeOptions(Options, frozen=True):
    host: str = "127.0.0.1"
    port: Port = 8700
    grpc_port: Port | None = None
    workers: Count = 1
    api_key: Key | None = None  # opens everything
    recall_key: Key | None = None
    events_key: Key | None = None
    console_key: Key | None = None
    max_requests: Count = 1024  # in flight in one worker; more are shed with 503
    store_seconds: Positive = 0.5  # that Redis gets to answer a recall
    unfiltered_fallback: bool = False  # answer from trends, marked `degraded`, when user state can't be read
    reload_seconds: Positive = 1

    @property
    def given_keys(self) -> list[str]:
        return [key for key in (self.api_key, self.recall_key, self.events_key, self.console_key) if key]

    def url(self, port: int | None = None) -> str:
        """Where a client on this host finds the server."""
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(self.host, self.host)
        return f"http://{f'[{host}]' if ':' in host else host}:{port or self.port}"
