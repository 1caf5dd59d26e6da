"""Reads the files that people have, as log rows."""

from fyke_offline.importing.files import import_files, read_log_rows
from fyke_offline.importing.options import ImportOptions
from fyke_offline.importing.report import FileReport

__all__ = ["FileReport", "ImportOptions", "import_files", "read_log_rows"]
