"""Keeps the bundle current: retrains on a schedule, and early when the log has grown enough."""

import itertools
import logging
import time
from collections.abc import Callable

from fyke.training import train
from fyke_core.bundle import Manifest
from fyke_core.errors import Damaged
from fyke_core.log import Log
from fyke_core.settings import Settings
from fyke_core.shelf import Shelf

logger = logging.getLogger("fyke.train")

POLL_SECONDS = 5
POLLS_PER_COMPACTION = 60
EXPIRY_SECONDS = 86_400  # between sweeps, each of which reads every user's record
MIN_GROWTH_ROWS = 100
COSTLY_GROWTH = 1.5  # the factor of growth at which even costly channels are rebuilt early
REST_FACTOR = 2  # growth alone never keeps the trainer busy for more than a third of the time


class Schedule:
    def __init__(
        self, settings: Settings, channels: str | None, clock: Callable[[], float] = time.time, force: bool = False
    ) -> None:
        self._settings, self._channels, self._clock, self._force = settings, channels, clock, force
        self._shelf, self._log = Shelf(settings.data), Log(settings.data)
        self._tried, self._tried_rows, self._rested = 0.0, 0, 0.0
        self._costly_rows = self._log.rows()  # when the costly channels were last built, or else at start

    def run(self, tidy: Callable[[], None], expire: Callable[[], int]) -> None:
        """Until the process is stopped. `tidy` brings the log up to date; `expire` drops idle users."""
        expiry_due = 0.0
        for poll in itertools.count(1):
            try:
                tidy()
                if self._clock() >= expiry_due:
                    if expired := expire():
                        logger.info("expired %d idle users", expired)
                    expiry_due = self._clock() + EXPIRY_SECONDS
                if poll % POLLS_PER_COMPACTION == 0:
                    self._log.compact()
                self.step()
            except Exception:
                logger.exception("training failed; the serving bundle stays")
            time.sleep(min(POLL_SECONDS, self._settings.train.every_minutes * 60))

    def step(self) -> bool:
        """Train if it is due. Returns whether it was."""
        options, now, rows = self._settings.train, self._clock(), self._log.rows()
        # The newest bundle, not the serving one, so that a rollback isn't undone at once.
        newest = self._manifest(next(reversed(self._shelf.versions()), None))
        built = max((part.built for part in newest.parts.values()), default=0) if newest else 0
        last, last_rows = max((self._tried, self._tried_rows), (built, newest.log_rows if newest else 0))
        has_grown = rows >= last_rows + max(options.growth * last_rows, MIN_GROWTH_ROWS) and now >= self._rested
        if not (has_grown or (rows != last_rows and now >= last + options.every_minutes * 60)):
            return False
        serving = self._manifest(self._shelf.current())
        reuse = [
            name
            for name, part in (serving.parts.items() if serving else ())
            if name in options.costly
            and now < part.built + options.costly_every_minutes * 60
            and rows < COSTLY_GROWTH * self._costly_rows
        ]
        self._tried, self._tried_rows = now, rows
        self._costly_rows = self._costly_rows if reuse else rows
        channels = self._channels or (serving.asked if serving else None)
        trained = train(self._settings, channels, force=self._force, reuse=reuse)
        logger.log(logging.WARNING if trained.refused else logging.INFO, trained.message)
        self._rested = self._clock() + REST_FACTOR * (self._clock() - now)
        return True

    def _manifest(self, version: str | None) -> Manifest | None:
        try:
            return self._shelf.manifest(version) if version else None
        except Damaged:
            return None
