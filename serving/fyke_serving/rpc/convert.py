"""Between protobuf messages and the API's own types. The two have the same field names."""

import struct
from collections.abc import MutableMapping, MutableSequence
from functools import lru_cache
from typing import Any

import msgspec
from google.protobuf.message import Message
from google.protobuf.struct_pb2 import ListValue, Struct
from google.protobuf.wrappers_pb2 import BytesValue

from fyke_core.api import BatchResult, Result
from fyke_serving.rpc import fyke_pb2 as pb

_SCORE = struct.Struct("<Bd")  # after its tag


def as_plain(value: Any) -> Any:
    """A message as the HTTP API would be sent it, so that one set of rules checks both."""
    if isinstance(value, str | int):
        return value
    if isinstance(value, float):  # a Struct has no integers, but a filter's 7 must match the text "7" too
        return int(value) if value.is_integer() and abs(value) < 2**53 else value
    if isinstance(value, Struct | MutableMapping):
        return {name: as_plain(entry) for name, entry in value.items()}
    if isinstance(value, ListValue | MutableSequence):
        return list(map(as_plain, value))
    if isinstance(value, Message):
        return {field.name: as_plain(entry) for field, entry in value.ListFields()}
    return value


def serialized(kind: type[Message], answer: msgspec.Struct) -> bytes:
    """Serialized messages merge when joined. Joining plain items from cached pieces beats building them."""
    if isinstance(answer, BatchResult):
        results = [serialized(pb.Result, result) for result in answer.results]
        return b"".join([_first_field(len(result)) + result for result in results])
    plain = []
    if isinstance(answer, Result) and all(item.fields is None and item.explain is None for item in answer.items):
        plain = [_id(item.id) + _SCORE.pack(0x11, item.score) + _channels(item.channels) for item in answer.items]
        answer = msgspec.structs.replace(answer, items=[])
    rest = kind(**msgspec.to_builtins(answer)).SerializeToString()
    return b"".join([_first_field(len(item)) + item for item in plain]) + rest


@lru_cache(maxsize=1 << 17)
def _id(item: str) -> bytes:
    return pb.Item(id=item).SerializeToString()


@lru_cache(maxsize=1024)
def _channels(names: tuple[str, ...]) -> bytes:
    return pb.Item(channels=names).SerializeToString()


@lru_cache(maxsize=4096)
def _first_field(size: int) -> bytes:
    """The tag and length that come before this many bytes in a message's field 1."""
    return BytesValue(value=bytes(size)).SerializeToString()[:-size]
