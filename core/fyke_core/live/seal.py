"""MessagePack after a format number and a checksum. Kernels index by what it holds, and check no bounds."""

from typing import Any

import msgspec
import xxhash

from fyke_core.errors import Damaged

_SEAL_BYTES = 9
_ENCODER = msgspec.msgpack.Encoder()


def sealed(value: Any, format_number: int) -> memoryview:
    _ENCODER.encode_into(value, encoded := bytearray(_SEAL_BYTES), _SEAL_BYTES)
    whole = memoryview(encoded)
    whole[:_SEAL_BYTES] = _seal(whole[_SEAL_BYTES:], format_number)
    return whole


def unsealed(encoded: bytes | memoryview, format_number: int, name: str) -> memoryview:
    body = memoryview(encoded)[_SEAL_BYTES:]
    if encoded[:_SEAL_BYTES] != _seal(body, format_number):
        raise Damaged(f"{name} is damaged, or not in format {format_number}; `fyke rebuild` restores it")
    return body


def _seal(body: memoryview, format_number: int) -> bytes:
    return bytes([format_number]) + xxhash.xxh3_64_digest(body)
