"""All settings, read from flags, `FYKE_*` variables and `fyke.toml`, in that order."""

import os
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import field

from fyke_core.errors import BadInput
from fyke_core.events import REQUIRED
from fyke_core.options import embeddings, live, neighbours, neural
from fyke_core.options.base import Count, Days, NonNegative, Options, Positive, Share
from fyke_core.options.serve import ServeOptions
from fyke_core.options.stream import StreamOptions
from fyke_core.options.train import TrainOptions
from fyke_core.storage.places import check_url, is_remote

STANDARD_ACTIONS = ("click", "like", "favorite", "share", "add_to_cart", "purchase")


class Action(Options, frozen=True):
    weight: NonNegative = 1
    consumes: bool = True  # whether the item is never recalled for this user again


class Scenario(Options, frozen=True):
    """A named kind of request, such as a home feed. Unset values come from the top level."""

    channels: tuple[str, ...] | None = None
    fill: bool = True  # whether a short list is topped up from trends
    filter: dict[str, Any] = field(default_factory=dict)
    caps: dict[str, Count] = field(default_factory=dict)
    quotas: dict[str, Share] | None = None
    exposure_days: Days | None = None
    repeats: bool | None = None
    split: dict[str, Positive] = field(default_factory=dict)  # other scenarios' shares of this one's users


class Channels(Options, frozen=True):
    itemcf: neighbours.ItemCfOptions = neighbours.ItemCfOptions()
    swing: neighbours.SwingOptions = neighbours.SwingOptions()
    usercf: neighbours.UserCfOptions = neighbours.UserCfOptions()
    two_tower: neural.TwoTowerOptions = neural.TwoTowerOptions()
    mf: neural.MfOptions = neural.MfOptions()
    youtube_dnn: neural.YoutubeDnnOptions = neural.YoutubeDnnOptions()
    deep_retrieval: neural.DeepRetrievalOptions = neural.DeepRetrievalOptions()
    item2vec: embeddings.Item2VecOptions = embeddings.Item2VecOptions()
    deepwalk: embeddings.DeepWalkOptions = embeddings.DeepWalkOptions()
    node2vec: embeddings.Node2VecOptions = embeddings.Node2VecOptions()
    eges: embeddings.EgesOptions = embeddings.EgesOptions()
    cache: live.CacheOptions = live.CacheOptions()
    covisit: live.CovisitOptions = live.CovisitOptions()
    geohash: live.GeohashOptions = live.GeohashOptions()
    fresh: live.FreshOptions = live.FreshOptions()


class Settings(Options, frozen=True):
    data: str = "data"
    kafka: str | None = None
    redis: str | None = None
    redis_prefix: str = "fyke"
    last_n: Annotated[int, msgspec.Meta(ge=1, le=10_000)] = 200
    exposure_days: Days = 30
    idle_user_days: Positive | None = None  # since a user's latest event, after which their state is dropped
    repeats: bool = False  # whether consumed items may be recalled again
    own_items: bool = False  # whether a user may get items whose `author` is their own ID
    actions: dict[str, Action] = field(default_factory=dict)
    quotas: dict[str, Share] = field(default_factory=lambda: {"cache": 0.1, "followed_authors": 0.1, "fresh": 0.02})
    scenarios: dict[str, Scenario] = field(default_factory=dict)
    plugins: tuple[str, ...] = ()  # modules that register channels
    channels: Channels = Channels()
    train: TrainOptions = TrainOptions()
    serve: ServeOptions = ServeOptions()
    stream: StreamOptions = StreamOptions()

    def __post_init__(self) -> None:
        if is_remote(self.data):
            check_url(self.data)
            if not self.redis:
                raise ValueError("with a URL as `data`, state lives in Redis: give --redis URL too")
        for name in self.actions.keys() & REQUIRED.keys():
            raise ValueError(f"`{name}` is an event type of its own and can't be an action")
        for name in STANDARD_ACTIONS:
            self.actions.setdefault(name, Action())
        for name, scenario in self.scenarios.items():
            for variant in scenario.split:
                if variant not in self.scenarios or self.scenarios[variant].split:
                    raise ValueError(f"scenario `{name}` splits to `{variant}`, which must be a scenario with no split")

    @property
    def longest_exposure_days(self) -> float:
        """How long exposures must be remembered: for every scenario, and to keep shown items out of the cache."""
        windows = [scenario.exposure_days or 0 for scenario in self.scenarios.values()]
        return max(self.exposure_days, self.channels.cache.days, *windows)


def load_settings(config: str | os.PathLike[str] | None = None, **flags: Any) -> Settings:
    """Read the settings. `flags` are nested like the file; those that are None are left out."""
    variables = {name: value for name, value in os.environ.items() if name.startswith("FYKE_")}
    named = config or variables.get("FYKE_CONFIG")
    variables.pop("FYKE_CONFIG", None)
    path = Path(named or "fyke.toml")
    try:
        tree = tomllib.loads(path.read_text("utf-8-sig")) if named or path.exists() else {}
    except (OSError, ValueError) as error:
        raise BadInput(f"can't read the settings in {path}: {error}") from None
    for name, text in variables.items():
        value = _variable(name, text)
        for key in reversed(name.removeprefix("FYKE_").lower().split("__")):
            value = {key: value}
        _overlay(tree, value)
    _overlay(tree, flags)
    try:
        return msgspec.convert(tree, Settings, strict=False)
    except msgspec.ValidationError as error:
        reason = str(error).replace("Object contains unknown field", "unknown key").replace("`$.", "`")
        raise BadInput(f"bad setting (in {path}, a FYKE_* variable or a flag): {reason}") from None


def _variable(name: str, text: str) -> Any:
    """Lists and tables are written as in TOML; msgspec converts everything else from text."""
    if text[:1] + text[-1:] not in ("[]", "{}"):  # an IPv6 address or a password may start alike
        return text or None
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError as error:
        raise BadInput(f"{name} is not a TOML list or table: {error}") from None


def _overlay(tree: dict[str, Any], values: Mapping[str, Any]) -> None:
    for key, value in values.items():
        if isinstance(value, Mapping) and isinstance(tree.setdefault(key, {}), dict):
            _overlay(tree[key], value)
        elif value is not None:
            tree[key] = value
