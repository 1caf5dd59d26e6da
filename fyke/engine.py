"""Fyke inside a Python process."""

import os
import threading
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, Self

from fyke.intake import Intake
from fyke_core import events as schema
from fyke_core.api import BatchRequest, ListRequest, RecallRequest, Result, SimilarRequest, request_from
from fyke_core.errors import FykeError
from fyke_core.follower import Follower
from fyke_core.live.replica import MIN_BACKLOG_BYTES, compact_feed
from fyke_core.settings import Settings, load_settings
from fyke_core.shelf import Shelf
from fyke_core.stores import open_store
from fyke_core.stores.base import Store
from fyke_core.stores.sqlite import SqliteStore
from fyke_serving.inspect import UserView, view_user
from fyke_serving.model import Model
from fyke_serving.recaller import Recaller
from fyke_stream.expiry import expire_idle_users

if TYPE_CHECKING:
    import polars as pl

    from fyke.training import Trained
    from fyke_offline.importing import FileReport
    from fyke_offline.importing.sources import Paths


class Engine:
    """The whole engine, with its state under the `data` folder. Threads may share one, and processes a folder.

    Further keywords are settings, nested as in `fyke.toml`. With `kafka` and `redis` it works on a cluster's state.
    """

    def __init__(
        self,
        data: str | os.PathLike[str] | None = None,
        clock: Callable[[], float] = time.time,
        *,
        settings: Settings | None = None,
        store: Store | None = None,
        **overrides: Any,
    ) -> None:
        self.settings = settings or load_settings(data=data and os.fspath(data), **overrides)
        self.clock = clock
        self.store = store or open_store(self.settings)
        self.intake = Intake(self.store, self.settings, clock)
        self.models = Follower(Shelf(self.settings.data), partial(Model.of, self.settings))
        self.recaller = Recaller(self.store, self.settings, self.models.current, clock)
        self._lock = threading.Lock()

    def ingest(self, events: Mapping[str, Any] | Iterable[Mapping[str, Any]]) -> int:
        """Take one event or many, durably, and return how many. If one is bad, raises BadInput and takes none."""
        checked = schema.parse(events, self.settings.actions)
        self.intake.accept(checked)
        return len(checked)

    def recall(self, user: str | int | None = None, k: int = 100, **options: Any) -> Result:
        """Items for a user. The options are those of `POST /v1/recall`."""
        return self._answer([request_from(RecallRequest, {"user": user, "k": k, **options})])[0]

    def recall_batch(self, requests: Iterable[Mapping[str, Any]]) -> list[Result]:
        """Several recalls from one read of the store."""
        return self._answer(request_from(BatchRequest, {"requests": list(requests)}).requests)

    def similar(self, item: str | int, k: int = 10, **options: Any) -> Result:
        """Items like this one. The options are those of `POST /v1/similar`."""
        return self._answer([request_from(SimilarRequest, {"item": item, "k": k, **options})])[0]

    def user(self, user: str | int) -> UserView:
        """What is held about a user. Looking doesn't count as a retrieval."""
        with self._lock:
            return view_user(self.recaller, str(user))

    def train(
        self, channels: str | Sequence[str] | None = None, *, progress: bool = False, force: bool = False
    ) -> Trained:
        """Build and publish a bundle from the log. `channels` are names, or "all"; `force` skips the quality check."""
        from fyke.training import train

        self.intake.tidy()
        # Serving usually comes next, and loads a snapshot many times faster than it replays an import's feed.
        compact_feed(self.store, self.settings, force=self.store.backlog()[0] > MIN_BACKLOG_BYTES)
        trained = train(self.settings, channels, shown=progress, force=force)
        self.models.expect_change()
        return trained

    def import_files(self, paths: Paths, *, progress: bool = False, **options: Any) -> list[FileReport]:
        """Load files as `fyke import` does, and say how each was read. The options are those of `ImportOptions`."""
        from fyke_offline.importing import ImportOptions, import_files
        from fyke_offline.progress import Progress

        return import_files(paths, self.settings, ImportOptions(**options), self.load, Progress(progress), self.clock())

    def load(self, rows: pl.DataFrame, progress: Callable[[int], None] = lambda rows: None, later: int = 0) -> None:
        """Add checked rows in the log's schema to the log and the state, at bulk speed and without Kafka.

        When loading in pieces, oldest first, `later` says how many more actions will follow: old ones take less work.
        """
        from fyke_core.log import Log
        from fyke_stream.bulk import apply_rows

        Log(self.settings.data).append(rows)
        apply_rows(self.intake.applier, rows, progress, later)
        compact_feed(self.store, self.settings)

    def compact(self) -> None:
        """Erase deleted users' and items' rows from the disk, drop repeats and merge the log's small files."""
        from fyke_core.log import Log

        self.intake.tidy()
        Log(self.settings.data).compact()
        if isinstance(self.store, SqliteStore):
            self.store.scrub()

    def expire_idle_users(self) -> int:
        """Drop the state of users with no event in the last `idle_user_days`, if that is set. Returns how many."""
        return expire_idle_users(self.store, self.settings, self.clock())

    def close(self) -> None:
        self.intake.close()
        self.store.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _answer(self, requests: Sequence[ListRequest]) -> list[Result]:
        with self._lock:
            self.recaller.model = self.models.for_request()
            marking = [str(request.user) for request in requests if request.mark_exposed]
            # A user's second page must know of the first.
            rounds = [requests] if len(set(marking)) == len(marking) else [[request] for request in requests]
            return [result for some in rounds for result in self._answer_round(some)]

    def _answer_round(self, requests: Sequence[ListRequest]) -> list[Result]:
        results, shown = [], []
        for request, answer in zip(requests, self.recaller.answer(requests), strict=True):
            if isinstance(answer, FykeError):
                raise answer
            results.append(answer)
            if request.mark_exposed:
                shown.append((str(request.user), [item.id for item in answer.items]))
        if shown:
            self.intake.expose(shown)
        return results
