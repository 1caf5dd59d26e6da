"""Fyke: a streaming, real-time retrieval engine for recommenders."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fyke.client import AsyncClient, Client
    from fyke.engine import Engine
    from fyke.plugins import Channel, register_channel
    from fyke.producer import Producer
    from fyke_core.errors import BadInput, FykeError, Unavailable

__all__ = [
    "AsyncClient",
    "BadInput",
    "Channel",
    "Client",
    "Engine",
    "FykeError",
    "Producer",
    "Unavailable",
    "register_channel",
]

# Imported on first use, so that a program that only sends events or requests loads no Numba, torch or Faust.
_HOMES = {
    "fyke.client": ("AsyncClient", "Client"),
    "fyke.engine": ("Engine",),
    "fyke.plugins": ("Channel", "register_channel"),
    "fyke.producer": ("Producer",),
    "fyke_core.errors": ("BadInput", "FykeError", "Unavailable"),
}


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(importlib.import_module(module), name)
    raise AttributeError(f"module 'fyke' has no attribute {name!r}")
