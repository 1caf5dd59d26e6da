"""Works out how a request is to be answered, from its scenario, its options and the settings."""

import weakref
from collections.abc import Callable
from dataclasses import dataclass

import msgspec

from fyke_core.api import Filter, ListRequest, SimilarRequest
from fyke_core.errors import BadInput
from fyke_core.ids import key_of
from fyke_core.settings import Scenario, Settings
from fyke_serving.blend import Blend, RankBlend
from fyke_serving.model import Model, check_known

MAX_PLANS = 1024
_TOP_LEVEL = Scenario()


@dataclass(frozen=True)
class Plan:
    variant: str | None
    blend: Blend
    quotas: dict[str, float]  # shares of the list that channels keep when they have items
    fills: bool  # whether a short list is topped up from trends
    filter: Filter
    caps: dict[str, int]
    exposure_seconds: int
    repeats: bool

    @property
    def uses_cache(self) -> bool:
        return "cache" in self.blend.channels or "cache" in self.quotas


class Plans:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._model: Callable[[], Model | None] = lambda: None  # weak, or a request would have to free an old one
        self._known: dict[tuple[object, ...], Plan] = {}
        self._filters: dict[str | None, Filter] = {None: {}}
        check_known(settings.quotas)
        for name, scenario in settings.scenarios.items():
            check_known((*(scenario.channels or ()), *(scenario.quotas or ())))
            try:
                self._filters[name] = msgspec.convert(scenario.filter, Filter)
            except msgspec.ValidationError as error:
                raise BadInput(f"scenario `{name}` has a bad filter: {error}") from None

    def of(self, request: ListRequest, model: Model) -> Plan:
        if model is not self._model() or len(self._known) > MAX_PLANS:
            self._model, self._known = weakref.ref(model), {}
        variant = request.scenario and self._variant(request.scenario, request.user)
        key = (variant, type(request), *(request.channels or ()))
        if key not in self._known:
            self._known[key] = self._plan(request, variant, model)
        return self._known[key]

    def _variant(self, name: str, user: str | int | None) -> str:
        """The scenario itself, or the one of its split that this user always gets. Guests get the first."""
        scenario = self._settings.scenarios.get(name)
        if scenario is None:
            known = ", ".join(self._settings.scenarios) or "none"
            raise BadInput(f"there is no scenario `{name}`; the settings have {known}")
        draw = 0 if user is None else key_of(f"{name}\0{user}") % 2**32 / 2**32 * sum(scenario.split.values())
        for name, share in scenario.split.items():  # noqa: B007 (the last one tried is the answer)
            draw -= share
            if draw < 0:
                break
        return name

    def _plan(self, request: ListRequest, variant: str | None, model: Model) -> Plan:
        settings, scenario = self._settings, self._settings.scenarios[variant] if variant else _TOP_LEVEL
        is_similar, quotas = isinstance(request, SimilarRequest), scenario.quotas
        if request.channels:
            check_known(request.channels)
            for name in set(request.channels) - model.channels.keys():
                raise BadInput(f"channel `{name}` isn't trained; `fyke train --channels {name}` builds it")
            blend, quotas = RankBlend(tuple(dict.fromkeys(request.channels))), {}
        elif scenario.channels:  # those not trained yet are left out, and trends fill in
            blend = RankBlend(tuple(name for name in scenario.channels if name in model.channels) or ("trending",))
        else:
            blend = model.similar if is_similar else model.blend  # type: ignore[assignment]
        if quotas is None:
            quotas = {} if is_similar or scenario.channels else settings.quotas
        days = settings.exposure_days if scenario.exposure_days is None else scenario.exposure_days
        return Plan(
            variant=variant,
            blend=blend,
            quotas={name: share for name, share in quotas.items() if share and name in model.channels},
            fills=scenario.fill and not request.channels,
            filter=self._filters[variant],
            caps=scenario.caps,
            exposure_seconds=int(days * 86400),
            repeats=settings.repeats if scenario.repeats is None else scenario.repeats,
        )
