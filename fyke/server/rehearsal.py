"""Runs every kind of event and request on a throwaway store, so that no caller waits for Numba to load or compile."""

import time
from typing import Any

import msgspec

from fyke_core import events as schema
from fyke_core.api import Condition, ListRequest, RecallRequest, SimilarRequest
from fyke_core.settings import Settings
from fyke_core.stores.sqlite import SqliteStore
from fyke_serving.model import Model
from fyke_serving.recaller import Recaller
from fyke_stream.apply import Applier

_ITEMS = [f"i{number}" for number in range(12)]
_PLACE = {"city": "c", "lat": 1.0, "lon": 1.0}
_EVENTS: list[Any] = [
    *(
        {"type": "item", "item": item, "title": "word", "author": "a", "features": {"tag": "t", "price": 1}, **_PLACE}
        for item in _ITEMS
    ),
    {"type": "user", "user": "u", **_PLACE},
    *({"type": "click", "user": "other", "item": item, "city": "c"} for item in _ITEMS[:6]),
    *({"type": "click", "user": "u", "item": item} for item in _ITEMS[:2]),
    {"type": "ranked", "user": "u", "items": _ITEMS[6:]},
    {"type": "exposure", "user": "u", "items": _ITEMS[6:7]},
    {"type": "dislike", "user": "u", "item": _ITEMS[7]},
    {"type": "follow", "user": "u", "author": "a"},
    {"type": "search", "user": "u", "query": "word"},
]


class Rehearsal:
    def __init__(self, settings: Settings) -> None:
        self._settings, self._store = settings, SqliteStore(None)
        events = schema.parse(_EVENTS, settings.actions)
        schema.stamp(events, time.time_ns())
        Applier(self._store, settings).apply(events)

    def of(self, model: Model) -> Model:
        """The same model, once it has answered every kind of request."""
        Recaller(self._store, self._settings, model).answer(_requests(model, "u", _ITEMS[:1]), for_json=[0])
        return model


def rehearse_on_real_items(recaller: Recaller) -> None:
    """Builds what channels keep about the catalogue, and reaches the code that only a bundle's own items reach."""
    stand_in = Recaller(recaller.store, recaller.settings, recaller.model)  # with a tally of its own
    stand_in.replica = recaller.replica
    for item in recaller.replica.live.catalogue.ids[:1]:
        stand_in.answer(_requests(recaller.model, None, [item]))


def _requests(model: Model, user: str | None, history: list[str]) -> list[ListRequest]:
    plain = RecallRequest(user=user, k=20, history=[*history])
    options: list[dict[str, object]] = [
        {"explain": True, "fields": ["title"], "caps": {"author": 2}, "exclude": ["i8"]},
        {"filter": {"tag": "t", "price": Condition(lte=2), "age": Condition(gte=0)}},
        *({"channels": [name], "explain": True} for name in model.channels),
    ]
    varied = [msgspec.structs.replace(plain, **changes) for changes in options]
    return [plain, *varied, SimilarRequest(user=user, k=20, item=history[0])]
