"""How a file was read, and what became of its rows."""

from collections import Counter
from dataclasses import dataclass, field
from datetime import timedelta
from pathlib import Path

from fyke_core.times import EPOCH
from fyke_offline.importing.chunk import BadRow

SHOWN_BAD_ROWS = 3


@dataclass
class FileReport:
    name: str
    kind: str = ""
    layout: str = ""
    columns: list[tuple[str, str, str]] = field(default_factory=list)  # field or feature, its column, a note
    ignored: list[str] = field(default_factory=list)
    types: Counter[str] = field(default_factory=Counter)  # rows loaded, by event type
    notes: list[str] = field(default_factory=list)
    below_rating: int = 0
    bad: int = 0
    first_bad: list[BadRow] = field(default_factory=list)
    bad_file: Path | None = None  # has every bad row

    @property
    def loaded(self) -> int:
        return self.types.total()

    def lines(self) -> list[str]:
        lines = [f"{self.name}: {self.kind}; {self.layout}"]
        width = max((len(name) for name, _, _ in self.columns), default=0)
        lines += [
            f"  {name:{width}} <- {column}" + (f" ({note})" if note else "") for name, column, note in self.columns
        ]
        if self.ignored:
            lines.append(f"  ignored: {', '.join(self.ignored)}")
        lines += [f"  {note}" for note in self.notes]
        counts = ", ".join(f"{count:,} {kind}" for kind, count in self.types.most_common())
        lines.append(f"  read: {counts or 'no rows'}")
        if self.below_rating:
            lines.append(f"  below --min-rating: {self.below_rating:,}")
        if self.bad:
            lines.append(f"  bad rows: {self.bad:,}" + (f", written to {self.bad_file}" if self.bad_file else ""))
            lines += [f"    line {row.line}: {row.reason}" for row in self.first_bad]
        return lines


def spelled(time: int) -> str:
    return f"{EPOCH + timedelta(microseconds=time // 1000):%Y-%m-%d %H:%M:%S}"
