"""Stable hashes of opaque IDs. Stored state depends on them, so they never change."""

from collections.abc import Iterable

import numpy as np
from xxhash import xxh3_64_digest, xxh3_128_digest


def keys_of(texts: Iterable[str]) -> np.ndarray:
    """The int64 key of each item ID. Zero stands for "none"."""
    return np.frombuffer(bytearray().join(map(xxh3_64_digest, map(str.encode, texts))), "<i8")


def key_of(text: str) -> int:
    return int.from_bytes(xxh3_64_digest(text.encode()), "little", signed=True)


def user_digest(user: str) -> bytes:
    """Names a user's record in the store: 16 bytes, so that users never share one and tombstones hold no ID."""
    return xxh3_128_digest(user.encode())


def user_keys_of(digests: Iterable[bytes]) -> np.ndarray:
    """The int64 key of each user, from their digests."""
    return np.frombuffer(b"".join(digests), "<i8")[::2].copy()


def feature_key(name: str, value: str) -> int:
    """The key of a discrete feature's value, such as a city."""
    return key_of(f"{name}\0{value}")
