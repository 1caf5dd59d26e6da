"""The event schema: decoding, validation and time stamping."""

import math
import re
from collections.abc import Collection, Iterable, Mapping
from typing import Annotated, Any

import msgspec
from msgspec import Meta

from fyke_core.errors import BadInput, cause_of
from fyke_core.times import LAST_TIME, SECOND, UNIT_BOUNDS, nanoseconds

MAX_BODY_BYTES = 16 << 20
MAX_ID_LENGTH = 256
MAX_LIST_LENGTH = 10_000
MAX_LISTED_IDS = 1_000_000  # in one body. An ID can take one byte there, and takes a few hundred to apply
TOO_MANY_IDS = f"the events' lists hold over {MAX_LISTED_IDS} IDs in all; send fewer at once"
MAX_SPLIT_EVENTS = 100_000
CLOCK_SKEW = SECOND // 200  # brokers stamp in whole milliseconds, so an honest time can be slightly ahead

Id = Annotated[str, Meta(min_length=1, max_length=MAX_ID_LENGTH)] | int
Ids = Annotated[list[Id], Meta(max_length=MAX_LIST_LENGTH)]
Text = Annotated[str, Meta(max_length=4096)]
Time = int | float | Annotated[str, Meta(max_length=64)]
Latitude = Annotated[float, Meta(ge=-90, le=90)]
Longitude = Annotated[float, Meta(ge=-180, le=180)]
Feature = Text | int | float | Annotated[list[Text], Meta(max_length=1000)] | None

REQUIRED: dict[str, tuple[str, ...]] = {
    "search": ("user", "query"),
    "dislike": ("user", "item"),
    "exposure": ("user", "items"),
    "ranked": ("user", "items"),
    "follow": ("user", "author"),
    "unfollow": ("user", "author"),
    "item": ("item",),
    "user": ("user",),
    "merge_user": ("user", "source"),
    "delete_user": ("user",),
    "delete_item": ("item",),
}
"""The fields that each type needs. Every other type is an action, and needs `user` and `item`."""

ITEM_FIELDS = ("title", "vector", "author", "city", "lat", "lon", "published", "expires", "hidden", "features")
USER_FIELDS = ("city", "lat", "lon", "features")


class WireEvent(msgspec.Struct, omit_defaults=True, gc=False):
    """One event. Unknown fields are ignored, so that a topic can have other readers."""

    type: Annotated[str, Meta(max_length=64)]
    user: Id | None = None
    item: Id | None = None
    items: Ids | None = None
    ts: Time | None = None
    id: Id | None = None
    city: Id | None = None
    request_id: Id | None = None
    rejected: Ids | None = None
    query: Text | None = None
    author: Id | None = None
    source: Id | None = msgspec.field(default=None, name="from")
    title: Text | None = None
    vector: Annotated[list[float], Meta(min_length=1, max_length=4096)] | None = None
    lat: Latitude | None = None
    lon: Longitude | None = None
    published: Time | None = None
    expires: Time | None = None
    hidden: bool | None = None
    features: Annotated[dict[Annotated[str, Meta(max_length=256)], Feature], Meta(max_length=256)] | None = None


Event = Any
"""A `WireEvent` after `check` and `stamp`: IDs are text, an exposure has `items`, and `ts` is in nanoseconds."""

_JSON = msgspec.json.Decoder(WireEvent | list[WireEvent])
_MSGPACK = msgspec.msgpack.Decoder(WireEvent | list[WireEvent])
_Parts = Annotated[list[msgspec.Raw], Meta(max_length=MAX_SPLIT_EVENTS)]
_JSON_PARTS, _MSGPACK_PARTS = msgspec.json.Decoder(_Parts), msgspec.msgpack.Decoder(_Parts)
_UNDECODABLE = (msgspec.DecodeError, UnicodeError, RecursionError)


def is_msgpack(body: bytes) -> bool:
    """A MessagePack map or array starts with a byte that JSON never starts with."""
    return bool(body) and 0x80 <= body[0] <= 0xDF


def decode(body: bytes, actions: Collection[str]) -> list[Event]:
    """The checked events in a JSON or MessagePack body. Raises BadInput at the first bad one."""
    if len(body) > MAX_BODY_BYTES:
        raise BadInput(f"the body is over the limit of {MAX_BODY_BYTES} bytes")
    try:
        decoded = (_MSGPACK if is_msgpack(body) else _JSON).decode(body)
    except _UNDECODABLE as error:
        raise _explained(error) from None
    events = decoded if isinstance(decoded, list) else [decoded]
    if len(body) > MAX_LISTED_IDS and listed_ids(events) > MAX_LISTED_IDS:
        raise BadInput(TOO_MANY_IDS)
    return _checked(events, actions)


def listed_ids(events: list[Event]) -> int:
    return sum(len(event.items or ()) + len(event.rejected or ()) for event in events)


def split(body: bytes) -> list[bytes]:
    """The encoded events of an array, so that a bad one can be set aside. Any other or larger body stays whole."""
    if len(body) > MAX_BODY_BYTES:
        return [body]
    try:
        return [bytes(part) for part in (_MSGPACK_PARTS if is_msgpack(body) else _JSON_PARTS).decode(body)]
    except _UNDECODABLE:
        return [body]


def parse(events: Mapping[str, Any] | Iterable[Mapping[str, Any]], actions: Collection[str]) -> list[Event]:
    """The checked events for one dict or many. Raises BadInput at the first bad one."""
    try:
        listed = [events] if isinstance(events, Mapping) else list(events)
        # Going through bytes refuses text that can't be stored, and turns datetimes into ISO text.
        decoded: Any = _MSGPACK.decode(msgspec.msgpack.encode(msgspec.to_builtins(listed, enc_hook=plain)))
    except (*_UNDECODABLE, TypeError, OverflowError) as error:
        raise _explained(error) from None
    return _checked(decoded, actions)


def plain(value: Any) -> Any:
    """The encoding hook for values that Python callers pass."""
    if hasattr(value, "tolist"):  # NumPy scalars and arrays
        return value.tolist()
    raise TypeError(f"a value of type {type(value).__name__} can't be sent")


def _explained(error: Exception) -> BadInput:
    found = re.fullmatch(r"(.*) - at `\$(?:\[(\d+)\])?\.?(.*)`", str(error))
    if not found:
        return BadInput(f"event 0: {cause_of(error)}")
    reason, position, field = found.groups()
    return BadInput(f"event {position or 0}: " + (f"field `{field}`: " if field else "") + reason)


def _checked(events: list[Event], actions: Collection[str]) -> list[Event]:
    for position, event in enumerate(events):
        try:
            check(event, actions)
        except ValueError as error:
            raise BadInput(f"event {position}: {error}") from None
    return events


def check(event: Event, actions: Collection[str]) -> None:
    """Apply the rules that the schema can't state, and spell integer IDs as text. Raises ValueError."""
    if type(event.user) is int or type(event.item) is int or type(event.city) is int:
        _spell(event, ("user", "item", "city"))
    if event.id is not None or event.request_id is not None:
        _spell(event, ("id", "request_id"))
    if event.ts is not None:
        event.ts = _time(event.ts, "ts")
        if event.ts < 0:
            raise ValueError("field `ts`: is before 1970")
    if event.type in actions:
        if event.user is None or event.item is None:
            raise ValueError(f"field `{'user' if event.user is None else 'item'}`: a {event.type} event needs it")
        return
    required = REQUIRED.get(event.type)
    if required is None:
        raise ValueError(f"field `type`: {event.type!r} is not one of {', '.join([*actions, *REQUIRED])}")
    if event.type == "exposure" and event.item is not None:
        if event.items is not None:
            raise ValueError("field `item`: an exposure has either `item` or `items`")
        event.items, event.item = [event.item], None
        if event.user is not None:  # the commonest event needs nothing more
            return
    for name in required:
        if getattr(event, name) is None:
            raise ValueError(f"field `{'from' if name == 'source' else name}`: a {event.type} event needs it")
    if event.items:
        event.items = list(map(str, event.items))
    if event.type != "exposure":
        _check_rare_fields(event)


def _check_rare_fields(event: Event) -> None:
    _spell(event, ("author", "source"))
    if event.rejected:
        event.rejected = list(map(str, event.rejected))
    for name in ("published", "expires"):
        if getattr(event, name) is not None:
            # The year 9999 stands for "never". In seconds, the next reader would take it for milliseconds.
            setattr(event, name, min(_time(getattr(event, name), name), LAST_TIME) / SECOND)
    if (event.lat is None) != (event.lon is None):
        raise ValueError(f"field `{'lat' if event.lat is None else 'lon'}`: `lat` and `lon` come together")
    if event.vector and not all(abs(number) < 1e18 for number in event.vector):
        raise ValueError("field `vector`: holds a number that is not finite, or is over 1e18")
    for name, value in (event.features or {}).items():
        if isinstance(value, int | float) and not (abs(value) < 2**63 and math.isfinite(value)):
            raise ValueError(f"field `features.{name}`: is not a finite number under 2^63")


def _spell(event: Event, names: tuple[str, ...]) -> None:
    for name in names:
        if type(getattr(event, name)) is int:
            setattr(event, name, str(getattr(event, name)))


def _time(time: Time, name: str) -> int:
    try:
        return nanoseconds(time)
    except ValueError, OverflowError:
        raise ValueError(f"field `{name}`: {time!r} is not epoch seconds, epoch milliseconds or ISO 8601") from None


def stamp(events: list[Event], arrival: int, step: int = 1000) -> int:
    """Give events with no time, or a future one, their arrival time, `step` nanoseconds apart to keep their order.

    Returns the next free time.
    """
    latest = arrival + CLOCK_SKEW
    for event in events:
        if event.ts is None or event.ts > latest:
            event.ts = arrival
            arrival += step
    return arrival


def to_wire(event: Event) -> dict[str, Any]:
    """A checked event as a dict that decodes to the same event, to the microsecond."""
    fields = msgspec.to_builtins(event)
    if event.ts is not None:
        fields["ts"] = event.ts / SECOND
    return fields


def to_exact_wire(event: Event) -> dict[str, Any]:
    """As `to_wire` for a stamped event, but with `ts` left in nanoseconds unless it would be read in another unit."""
    return msgspec.to_builtins(event) if event.ts >= UNIT_BOUNDS[-2][0] else to_wire(event)


def given_fields(event: Event, names: tuple[str, ...]) -> dict[str, Any]:
    return {name: value for name in names if (value := getattr(event, name)) is not None}
