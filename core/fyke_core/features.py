"""How the fields of an item or user become features."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

Fields = Mapping[str, Any]
"""The current fields of an item or user, as their events name them: `title`, `author`, `features` and so on."""

_WORD = re.compile(r"\w+")


def words(text: str) -> list[str]:
    """The distinct lower-case words of a title or search query."""
    return list(dict.fromkeys(_WORD.findall(text.casefold())))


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
            yield name, value if isinstance(value, str) else float(value)
