"""Between protobuf messages and the API's own types. The two have the same field names."""

from collections.abc import MutableMapping, MutableSequence
from typing import Any, TypeVar

import msgspec
from google.protobuf.message import Message
from google.protobuf.struct_pb2 import ListValue, Struct

Reply = TypeVar("Reply", bound=Message)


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


def as_message(kind: type[Reply], answer: msgspec.Struct) -> Reply:
    return kind(**msgspec.to_builtins(answer))
