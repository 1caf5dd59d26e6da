"""The server's ports, held from the start so that a clash is told at once, and opened only when a worker is warm."""

import socket

from fyke_core.errors import BadInput
from fyke_core.options.serve import ServeOptions


class Ports:
    def __init__(self, options: ServeOptions) -> None:
        self._options = options
        self._held: list[socket.socket] = []
        self.is_shared = options.workers > 1  # each worker listens for itself, and the kernel deals connections out
        self.http = self._hold(options.port, "--port")
        self.grpc = None if options.grpc_port is None else self._hold(options.grpc_port, "--grpc-port")
        if self.http == self.grpc:
            raise BadInput("--port and --grpc-port must differ")

    @property
    def grpc_address(self) -> str:
        host = self._options.host
        return f"[{host}]:{self.grpc}" if ":" in host else f"{host}:{self.grpc}"

    def listen(self) -> socket.socket:
        """Open the HTTP port, and leave the gRPC one free for this process to open."""
        family, address = self._held[0].family, self._held[0].getsockname()
        for held in self._held:
            held.close()
        return socket.create_server(address, family=family, backlog=2048, reuse_port=self.is_shared)

    def _hold(self, port: int, flag: str) -> int:
        host = self._options.host
        held = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET)
        self._held.append(held)
        held.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            held.bind((host, port))
        except OSError as error:
            raise BadInput(f"can't listen on {host} port {port}: {error.strerror}; see --host and {flag}") from None
        held.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)  # only now, or another server's port would be shared
        return held.getsockname()[1]
