"""Decides what a file holds, and which column gives each field."""

import re
from collections.abc import Collection
from typing import NamedTuple

import polars as pl

from fyke_core.errors import BadInput
from fyke_core.events import ITEM_FIELDS, REQUIRED, USER_FIELDS
from fyke_offline.importing import names
from fyke_offline.importing.chunk import Chunk, unnamed
from fyke_offline.importing.options import ImportOptions

ACTION_FIELDS = ("type", "user", "item", "ts", "city", "id", "request_id")
_RARE_FIELDS = ("items", "rejected", "query", "from", *(name for name in ITEM_FIELDS if name != "city"))
FIELDS = {
    "events": (*ACTION_FIELDS, "rating", *_RARE_FIELDS),
    "items": ("item", "ts", *ITEM_FIELDS),
    "users": ("user", "ts", *USER_FIELDS),
}
FORMS = ("text", "number", "list", "words")


class Use(NamedTuple):
    column: str
    form: str | None  # one of FORMS, if the mapping or a typed header says


class Columns:
    """The kind is settled by the first chunk. JSON can bring more columns in any later one."""

    def __init__(self, first: Chunk, options: ImportOptions, actions: Collection[str]) -> None:
        self._options, self._is_text, self._has_names = options, first.separator is not None, first.has_names
        self._first, self.all = first.cells, list(first.cells.columns)
        self._mapped = dict(self._use(key, column) for key, column in options.mapping.items() if key != "ignore")
        ignored = str(options.mapping.get("ignore", ""))
        self._ignored = [self._column(name.strip()) for name in ignored.split(",") if ignored]
        self._types = self._sampled_types()
        self.kind = options.kind or self._inferred_kind(actions)
        self.fields: dict[str, Use] = {}
        self.features: dict[str, Use] = {}
        self._assign()
        self._require()

    def add(self, columns: list[str]) -> None:
        if new := [column for column in columns if column not in self.all]:
            earlier, self.all = self.fields, self.all + new
            self._assign()
            for field, use in earlier.items():
                if self.fields.get(field, use) != use:
                    raise _ambiguous(field, [use.column, self.fields[field].column])

    def _use(self, key: str, column: str | int) -> tuple[str, Use]:
        name, _, form = key.partition(":")
        if form and form not in FORMS:
            raise BadInput(f"--map {key}: after the colon comes one of {', '.join(FORMS)}")
        found = self._column(str(column))
        return {"timestamp": "ts", "time": "ts"}.get(name, name), Use(found, form or names.untyped(found)[1])

    def _column(self, given: str) -> str:
        """The column with this name, or else at this position."""
        alike = [column for column in self.all if names.simplified(column) == names.simplified(given)]
        exact = [column for column in self.all if column.strip() == given]
        if len(exact or alike) == 1:
            return (exact or alike)[0]
        if given.isdecimal() and 1 <= int(given) <= len(self.all):
            return self.all[int(given) - 1]
        problem = "several columns are named" if alike else "there is no column"
        raise BadInput(f"{problem} {given!r} (positions count from 1). {self._overview()}")

    def _candidates(self, field: str, columns: list[str] | None = None) -> list[str]:
        if field in self._mapped:
            return [self._mapped[field].column]
        taken = [*(use.column for use in self._mapped.values()), *self._ignored]
        return names.matching(field, [column for column in columns or self.all if column not in taken])

    def _sampled_types(self) -> set[str]:
        found = self._candidates("type")
        if not found or self._first[found[0]].dtype not in (pl.String, pl.Categorical, pl.Enum):
            return set()
        return set(self._first[found[0]].drop_nulls().unique())

    def _inferred_kind(self, actions: Collection[str]) -> str:
        has_user, has_item = bool(self._candidates("user")), bool(self._candidates("item"))
        is_fyke = self._types and (self._types <= {*actions, *REQUIRED} or "type" in self._mapped)
        if (has_user and has_item) or is_fyke or (has_user and self._types & REQUIRED.keys()):
            return "events"
        acts = re.search("event|action", "".join(self._candidates("type")))
        is_timed = "ts" in self._mapped or any(
            names.simplified(column) in ("timestamp", "eventtime") for column in self.all
        )
        if acts or (is_timed and not self._candidates("title")) or (has_user and self._candidates("rating")):
            return "events"  # which lack a column, as `_require` will say
        if has_item or (not has_user and self._candidates("id") and "title" in map(names.simplified, self.all)):
            return "items"
        if has_user:
            return "users"
        advice = "--map user=COL item=COL ts=COL for events, --map item=COL for items or --map user=COL for users"
        raise BadInput(f"has no column that is known to hold users or items: give {advice}. {self._overview()}")

    def _assign(self) -> None:
        known = FIELDS[self.kind]
        self.fields = {field: use for field, use in self._mapped.items() if field in known}
        self.features = {name: use for name, use in self._mapped.items() if name not in known}
        if self.kind == "events" and self.features:
            raise BadInput(f"--map {next(iter(self.features))}: the fields of events are {', '.join(known)}")
        for field in known:
            if field not in self.fields and (found := self._named(field)):
                if len(found) > 1:
                    raise _ambiguous(field, found)
                self.fields[field] = Use(found[0], names.untyped(found[0])[1])
        used = [*(use.column for use in (*self.fields.values(), *self.features.values())), *self._ignored]
        for position, column in enumerate(self.all, 1):
            is_unnamed = column in (unnamed(position), "Unnamed: 0") and self._has_names  # such as pandas's index
            if self.kind != "events" and column not in used and not is_unnamed:
                name, form = names.untyped(column)
                name = name.lower() if self._is_text and (name.isupper() or name.istitle()) else name
                if self.features.setdefault(name, Use(column, form)).column != column:
                    raise BadInput(f"has two columns named {name!r}: drop one with --map ignore={position}")

    def _named(self, field: str) -> list[str]:
        """The columns that give a field by their name."""
        free = [column for column in self.all if column not in (use.column for use in self.fields.values())]
        found = self._candidates(field, free) if free else []
        if self.kind == "events":
            if field in _RARE_FIELDS:
                return [column for column in found if column == field] or found[:1]
            # Elsewhere `id` is mostly a row number, which would make different files' events the same.
            return found if field != "id" or {"type", "user"} <= {*self.all} else []
        if field == "ts":  # in a catalogue, other times are facts about the item, not when they were learned
            return [column for column in found if column == "ts"]
        return found or (self._candidates("id", free) if field == self.kind[:-1] else [])

    def _require(self) -> None:
        if self.kind != "events":
            needed = [self.kind[:-1]]
        elif {*self._types, self._options.default_type} & REQUIRED.keys():
            needed = []  # each row's type says what it needs
        else:
            needed = ["user", "item"]
        if self.kind == "events" and self._options.min_rating is not None:
            needed.append("rating")
        if missing := [field for field in needed if field not in self.fields]:
            flags = " ".join(f"{field}=COL" for field in missing)
            other = "" if self._options.kind else ", or say what the file holds with --kind"
            raise BadInput(f"has no column for {' or '.join(missing)}: give --map {flags}{other}. {self._overview()}")

    def _overview(self) -> str:
        if self._has_names or self._first.is_empty():
            return "Its columns are " + ", ".join(repr(name[:40]) for name in self.all[:30])
        cells = (f"{position}={(cell or '')[:40]!r}" for position, cell in enumerate(self._first.row(0)[:8], 1))
        return "It has no header, and starts with " + ", ".join(cells)


def _ambiguous(field: str, columns: list[str]) -> BadInput:
    return BadInput(f"{' and '.join(map(repr, columns))} could each be `{field}`: choose with --map {field}=COL")
