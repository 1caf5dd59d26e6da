"""How the fields of an item or user become features."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

Fields = Mapping[str, Any]
"""The current fields of an item or user, as their events name them: `title`, `author`, `features` and so on."""

_WORD = re.compile(r"\w+")
_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,14})(\.[0-9]+)?")


def words(text: str) -> list[str]:
    """The distinct lower-case words of a title or search query."""
    return list(dict.fromkeys(_WORD.findall(text.casefold())))


def number_in(value: str | float) -> float | None:
    """The number that a feature's value is, or plainly spells. `007`, and integers too long for a float, are IDs."""
    if isinstance(value, float) or _NUMBER.fullmatch(str(value)):
        return float(value)
    return None


def feature_values(fields: Fields) -> Iterator[tuple[str, str | float]]:
    """Each (name, value): text for a discrete feature, once per value of a list, and a float for a number.

    `vector`, `lat` and `lon` are left to the caller, since each needs its own treatment.
    """
    for name in ("author", "city"):
        if name in fields:
            yield name, fields[name]
    for word in words(fields.get("title", "")):
        yield "title", word
    for name, value in fields.get("features", {}).items():
        if isinstance(value, list):
            yield from ((name, text) for text in dict.fromkeys(value))
        else:
            yield name, str(value) if isinstance(value, str) or number_in(value) is None else float(value)
