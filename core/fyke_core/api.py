"""Requests and responses, the same in Python, HTTP and gRPC."""

from collections.abc import Mapping
from typing import Annotated, Any

import msgspec
from msgspec import Meta

from fyke_core.errors import BadInput, cause_of
from fyke_core.events import Id, Ids, Latitude, Longitude, plain

MAX_K = 10_000
MAX_BATCH = 1000

Name = Annotated[str, Meta(min_length=1, max_length=256)]
Names = Annotated[list[Name], Meta(min_length=1, max_length=64)]
Value = Annotated[str, Meta(max_length=4096)] | int | float
Values = Annotated[list[Value], Meta(max_length=1000)]


class Condition(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True):
    """A filter on one field; all that is given must hold. On `age`, numbers are seconds."""

    any: Value | Values | None = msgspec.field(default=None, name="in")
    none: Value | Values | None = msgspec.field(default=None, name="not")
    gt: float | None = None
    gte: float | None = None
    lt: float | None = None
    lte: float | None = None


Filter = Annotated[dict[Name, Value | Values | Condition], Meta(max_length=64)]


class ListRequest(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True, kw_only=True, gc=False):
    """What recall and similar-item requests share."""

    user: Id | None = None
    k: Annotated[int, Meta(ge=1, le=MAX_K)] = 100
    scenario: Name | None = None
    channels: Names | None = None
    exclude: Ids | None = None
    filter: Filter | None = None
    caps: Annotated[dict[Name, Annotated[int, Meta(ge=1, le=MAX_K)]], Meta(max_length=8)] | None = None
    city: Id | None = None
    lat: Latitude | None = None
    lon: Longitude | None = None
    fields: Names | None = None
    explain: bool = False
    mark_exposed: bool = False


class RecallRequest(ListRequest, kw_only=True):
    """Items for a user, or for a guest described by `history` (item IDs, oldest first)."""

    history: Ids | None = None


class SimilarRequest(ListRequest, kw_only=True):
    """Items like one item. With `user`, what that user has seen is left out."""

    item: Id


class BatchRequest(msgspec.Struct, forbid_unknown_fields=True):
    requests: Annotated[list[RecallRequest], Meta(max_length=MAX_BATCH)]


class Reason(msgspec.Struct, omit_defaults=True, gc=False):
    """One channel's part in an item's score."""

    channel: str
    rank: int  # within the channel, from 1
    score: float  # the channel's own
    share: float  # of the item's final score; an item's shares add up to 1
    because: str | None = None  # the past item that did most for it


class Item(msgspec.Struct, omit_defaults=True, gc=False):
    id: str
    score: float
    channels: tuple[str, ...]
    fields: dict[str, Any] | None = None
    explain: list[Reason] | None = None


class Result(msgspec.Struct, omit_defaults=True, gc=False):
    items: list[Item]
    model: str | None  # the bundle's version; null before any training
    request_id: str
    variant: str | None = None  # the scenario that answered
    degraded: bool = False  # user state couldn't be read, so seen items may be among these


class BatchResult(msgspec.Struct):
    results: list[Result]


class Accepted(msgspec.Struct):
    accepted: int


class Problem(msgspec.Struct):
    error: str


def request_from[Request: msgspec.Struct](kind: type[Request], options: Mapping[str, Any]) -> Request:
    """Check a Python caller's options by the rules of the wire format. Raises BadInput."""
    try:
        return msgspec.msgpack.decode(msgspec.msgpack.encode(options, enc_hook=plain), type=kind)
    except (msgspec.DecodeError, UnicodeError, TypeError, OverflowError, RecursionError) as error:
        raise BadInput(f"bad request: {cause_of(error)}") from None
