"""Keeps something made from the serving bundle current."""

import logging
import threading
from collections.abc import Callable
from contextlib import suppress
from time import monotonic

from fyke_core.bundle import Bundle
from fyke_core.errors import Unavailable
from fyke_core.shelf import POINTER, Shelf

logger = logging.getLogger("fyke.models")

FIRST_PAUSE, LONGEST_PAUSE = 1, 300  # seconds before a refused bundle is tried again
LOOK_SECONDS = 1  # between the looks at an object store that requests prompt


class Follower[Loaded]:
    """While a bundle won't load, or the store is down, the old one stays."""

    def __init__(self, shelf: Shelf, load: Callable[[Bundle | None], Loaded]) -> None:
        self._shelf, self._load = shelf, load
        self._lock = threading.Lock()
        self._tried: str | None = None
        self._pause = self._retry_at = 0.0
        self._looked_at: float | None = None
        self._is_cut_off = False
        self.version: str | None = None
        self.refused: str | None = None  # why the pointer's bundle isn't the loaded one
        self.current = load(None)

    def refresh(self) -> Loaded:
        """May wait for the store. Raises Unavailable only at the start, and only if this host has no bundle."""
        with self._lock:
            wanted, self._looked_at = self._wanted(), monotonic()
            is_retry_due = self.refused and not self._is_cut_off and monotonic() >= self._retry_at
            if wanted and (wanted != self._tried or is_retry_due):
                self._pause = min(2 * self._pause, LONGEST_PAUSE) if wanted == self._tried else FIRST_PAUSE
                self._tried, self.refused = wanted, self._refusal(wanted)
                self._retry_at = monotonic() + self._pause
                if self.refused and not self.version:  # an earlier bundle is better than none
                    any(not self._refusal(version) for version in reversed(self._versions()) if version < wanted)
            return self.current

    def for_request(self) -> Loaded:
        """Only the first call waits for an object store. Later ones have it looked at in the background."""
        looked_at = self._looked_at
        if not self._shelf.is_remote or looked_at is None:
            return self.refresh()
        if monotonic() > looked_at + LOOK_SECONDS and not self._lock.locked():
            threading.Thread(target=self.refresh, name="fyke-reload", daemon=True).start()
        return self.current

    def expect_change(self) -> None:
        """Make the next request wait for a look, so that it sees what this process has published."""
        self._looked_at = None

    def _wanted(self) -> str | None:
        nearby = self._shelf.nearby
        try:
            wanted = self._shelf.current()
        except Unavailable as error:
            wanted = self._tried or nearby.current()
            if not wanted and self._looked_at is None:
                raise
            if not self._is_cut_off:
                logger.warning("%s; carrying on with the bundles on this host", error)
            self._is_cut_off = True
            return wanted
        self._is_cut_off = False
        if self._shelf.is_remote and wanted and wanted != self._tried:
            with suppress(OSError):  # on a full disk; the bundle's refusal reports that
                nearby.storage.write(POINTER, wanted.encode())
        return wanted

    def _versions(self) -> list[str]:
        if not self._is_cut_off:
            with suppress(Unavailable):
                return self._shelf.versions()
        return self._shelf.nearby.versions()

    def _refusal(self, version: str) -> str | None:
        """Loads the bundle, or says why not."""
        try:
            self.current = self._load((self._shelf.nearby if self._is_cut_off else self._shelf).bundle(version))
        except Exception as error:
            reason = str(error) or repr(error)
            if reason != self.refused:
                logger.error("refused bundle %s: %s", version, reason)
            return reason
        self.version = version
        return None
