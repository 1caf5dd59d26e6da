"""One request, with everything that channels may ask about it."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from fyke_core import stamped
from fyke_core.api import ListRequest
from fyke_core.ids import feature_key
from fyke_core.live.replica import Live
from fyke_core.state import layout
from fyke_core.state.profile import Profile
from fyke_core.state.record import Record, embedding_of
from fyke_serving.filters import Selection

Seeds = tuple[np.ndarray, np.ndarray, np.ndarray]
_NO_PROFILE = Profile()


class Query:
    """The seeds are the user's distinct liked items, oldest first, with the request's `history` at the end."""

    def __init__(
        self,
        request: ListRequest,
        live: Live,
        now: int,
        user_key: int,
        words: np.ndarray,
        seeds: Seeds,
        retrievals: int,
        seeds_of: Callable[[list[bytes]], tuple[np.ndarray, np.ndarray, np.ndarray]],
    ) -> None:
        self.request = request
        self.live = live
        self.now = now  # the wall clock, in nanoseconds
        self.user_key = user_key  # as in `Dataset.user_keys`; 0 for a guest or a similar-items request
        self.seeds, self.likes, self.seed_times = seeds  # int64 item keys, float32 weights, int64 nanoseconds
        self.retrievals = retrievals  # the user's count, this request included
        self.seeds_of = seeds_of  # reads other users by digest; gives their offsets into seed keys and likes
        self.allowed: Selection | None = None  # if the request has a filter
        self.memo: dict[str, Any] = {}  # for a channel that is asked twice
        self._words = words

    @cached_property
    def record(self) -> Record:
        return Record(self._words)

    def embedding(self, stamp: int) -> np.ndarray | None:
        """The user's online ID embedding, if it was learned under the part with this stamp."""
        return embedding_of(self._words, stamp)

    @property
    def profile(self) -> Profile:
        return self.record.profile if self._words.view(np.int32)[layout.PROFILE_BYTES] else _NO_PROFILE

    @cached_property
    def seed_rows(self) -> np.ndarray:
        """The seeds' catalogue rows, or -1."""
        return self.live.catalogue.table.rows(self.seeds)

    @cached_property
    def user_fields(self) -> dict[str, Any]:
        """From `user` events. For the city, use `city_key`, which follows actions and the request too."""
        return stamped.current(self.profile.fields)

    @property
    def city_key(self) -> int:
        """The `feature_key` of the request's city, or else of the user's latest one, or 0."""
        city = self.request.city
        return int(self._words[layout.CITY]) if city is None else feature_key("city", str(city))

    @property
    def place(self) -> tuple[float, float] | None:
        """Latitude and longitude, from the request or else the user's fields."""
        if self.request.lat is not None and self.request.lon is not None:
            return self.request.lat, self.request.lon
        return (self.user_fields["lat"], self.user_fields["lon"]) if "lat" in self.user_fields else None
