"""The event log: immutable Parquet files, in which repeats and deleted rows are dropped on reading."""

from fyke_core.log.folder import Log, as_logged
from fyke_core.log.rows import SCHEMA, as_rows, to_events, to_frame

__all__ = ["SCHEMA", "Log", "as_logged", "as_rows", "to_events", "to_frame"]
