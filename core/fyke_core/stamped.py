"""Fields where the latest time wins, whatever order their events come in."""

from typing import Any

import msgspec

Stamped = dict[str, tuple[int, Any]]
"""Field name to (time, value). Each feature is a field of its own, named `features.<name>`."""

_PREFIX = "features."


def stamped(fields: dict[str, Any], time: int) -> Stamped:
    flat = {name: (time, value) for name, value in fields.items() if name != "features"}
    flat.update((_PREFIX + name, (time, value)) for name, value in fields.get("features", {}).items())
    return flat


def merge(into: Stamped, other: Stamped) -> None:
    """Keep the later value of each field; at equal times, the one whose encoding sorts last."""
    for name, (time, value) in other.items():
        held = into.get(name)
        if (
            held is None
            or time > held[0]
            or (time == held[0] and msgspec.msgpack.encode(value) > msgspec.msgpack.encode(held[1]))
        ):
            into[name] = (time, value)


def after(fields: Stamped, time: int) -> Stamped:
    return {name: entry for name, entry in fields.items() if entry[0] > time}


def current(fields: Stamped) -> dict[str, Any]:
    """The values alone, shaped like an event's fields. A feature set to null is gone."""
    values: dict[str, Any] = {}
    for name, (_, value) in fields.items():
        if not name.startswith(_PREFIX):
            values[name] = value
        elif value is not None:
            values.setdefault("features", {})[name.removeprefix(_PREFIX)] = value
    return values
