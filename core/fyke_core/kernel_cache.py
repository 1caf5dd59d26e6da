"""Numba's disk cache, closed against two ways in which it runs the wrong machine code.

It ignores changes to kernels and constants from other files, which an upgrade or a `git pull` brings; and it has no
lock, though a server and its trainer compile at the same time.
"""

import fcntl
import hashlib
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

from numba.core.caching import FunctionCache

_IMPORT = re.compile(r"^from (fyke\w*(?:\.\w+)*) import (\([^)]*\)|.*)", re.MULTILINE)


class KernelCache(FunctionCache):
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file._source_stamp = (self._cache_file._source_stamp, _fingerprint(function.__module__))

    def load_overload(self, signature: Any, context: Any) -> Any:
        with self._locked():
            return super().load_overload(signature, context)

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with self._locked():
            super().save_overload(signature, compiled)

    @contextmanager
    def _locked(self) -> Iterator[None]:
        self._impl.locator.ensure_cache_path()
        with (Path(self._cache_path) / "kernels.lock").open("a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield


@cache
def _fingerprint(module: str) -> str:
    """A hash of a module's source and, if it has kernels, of the Fyke modules that it imports."""
    source = Path(getattr(sys.modules.get(module), "__file__", None) or __file__).read_text("utf-8")
    digest = hashlib.sha256(source.encode())
    if "kernel\ndef " in source:
        for package, names in _IMPORT.findall(source):
            for imported in (package, *(f"{package}.{name}" for name in re.findall(r"\w+", names))):
                if imported in sys.modules:
                    digest.update(_fingerprint(imported).encode())
    return digest.hexdigest()
