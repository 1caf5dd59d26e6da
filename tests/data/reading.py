"""Reads files as an import does, with no engine."""

import time
from dataclasses import dataclass

from fyke_core.log import to_events
from fyke_core.settings import Settings
from fyke_offline.importing import ImportOptions, import_files
from fyke_offline.progress import Progress


@dataclass
class Read:
    events: list
    reports: list

    @property
    def text(self):
        return "\n".join(line for report in self.reports for line in report.lines())

    @property
    def bad(self):
        return [(row.line, row.reason) for report in self.reports for row in report.first_bad]

    def fields(self, *names):
        return [tuple(getattr(event, name) for name in names) for event in self.events]


def read_paths(paths, data, **options):
    events = []

    def load(rows, progress, later):
        events.extend(to_events(rows))

    settings = Settings(data=str(data))
    return Read(events, import_files(paths, settings, ImportOptions(**options), load, Progress(), time.time()))


def read(folder, content, name="file.csv", **options):
    path = folder / name
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return read_paths(path, folder / "data", **options)
