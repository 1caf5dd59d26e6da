"""uvicorn's HTTP, with a response's head and body sent together. Apart, they cost two packets and two system calls."""

import asyncio
from typing import Any

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol


class OneWriteProtocol(HttpToolsProtocol):
    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        self.transport = self._gathering = _Gathering(transport)  # type: ignore[assignment]

    def on_response_complete(self) -> None:
        self._gathering.flush()
        super().on_response_complete()


class _Gathering:
    """A transport that holds writes back until it is flushed or closed."""

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport, self.is_closing = transport, transport.is_closing
        self._held: list[bytes] = []

    def write(self, data: bytes) -> None:
        self._held.append(data)
        if data.startswith(b"HTTP/1.1 100 "):  # the caller waits for this before sending the body
            self.flush()

    def close(self) -> None:
        self.flush()
        self._transport.close()

    def flush(self) -> None:
        if self._held and not self.is_closing():
            self._transport.write(b"".join(self._held))
        self._held.clear()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)
