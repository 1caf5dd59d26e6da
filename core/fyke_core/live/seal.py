"""A format number and a checksum before stored bytes. Kernels index by what those hold, and check no bounds."""

import xxhash

from fyke_core.errors import Damaged


def sealed(body: bytes, format_number: int) -> bytes:
    return _seal(body, format_number) + body


def unsealed(encoded: bytes | memoryview, format_number: int, name: str) -> memoryview:
    body = memoryview(encoded)[9:]
    if encoded[:9] != _seal(body, format_number):
        raise Damaged(f"{name} is damaged, or not in format {format_number}; `fyke rebuild` restores it")
    return body


def _seal(body: bytes | memoryview, format_number: int) -> bytes:
    return bytes([format_number]) + xxhash.xxh3_64_digest(body)
