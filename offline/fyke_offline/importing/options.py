"""What the caller says about the files."""

import codecs
import math
from collections.abc import Mapping
from dataclasses import dataclass, field

from fyke_core.errors import BadInput

KINDS = ("events", "items", "users")


@dataclass(frozen=True)
class ImportOptions:
    kind: str | None = None  # by default, inferred from the columns
    mapping: Mapping[str, str | int] = field(default_factory=dict)  # field or feature to a column's name or position
    encoding: str = "utf-8"
    header: bool | None = None  # by default, inferred from the first rows
    time_format: str | None = None  # a strftime pattern, "epoch" or "spreadsheet"
    min_rating: float | None = None
    default_type: str = "click"  # of the rows of a file with no type column
    types: Mapping[str, str] = field(default_factory=dict)  # the files' names for event types, to Fyke's

    def __post_init__(self) -> None:
        if self.kind not in (None, *KINDS):
            raise BadInput(f"--kind is events, items or users, not {self.kind!r}")
        if self.min_rating is not None and not math.isfinite(self.min_rating):
            raise BadInput("--min-rating must be a finite number")
        if self.time_format not in (None, "epoch", "spreadsheet") and "%" not in str(self.time_format):
            raise BadInput("--time-format is a pattern such as '%d/%m/%Y %H:%M', or epoch, or spreadsheet")
        try:
            "".encode(codecs.lookup(self.encoding).name)
        except LookupError:
            raise BadInput(f"--encoding {self.encoding} is unknown; usual ones are cp1252, latin-1, utf-16") from None
