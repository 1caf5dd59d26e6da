"""The channels and blend of one bundle. A request uses one `Model` from start to end."""

import importlib
from collections.abc import Iterable

import numpy as np

from fyke_core.api import RecallRequest
from fyke_core.bundle import Bundle, Part
from fyke_core.errors import BadInput
from fyke_core.live import change
from fyke_core.live.replica import Live
from fyke_core.settings import Settings
from fyke_core.state.record import words_of
from fyke_serving.blend import Blend, LearnedBlend, RankBlend
from fyke_serving.channels import CHANNELS
from fyke_serving.channels.base import Channel, Source
from fyke_serving.query import Query

# Until a blend is learned, these join the bundle's channels. Rule channels take part only when asked for or learned.
LIVE_DEFAULTS = ("covisit", "content", "trending")
ABOUT_THE_USER = ("usercf", "similar_authors")


class Model:
    def __init__(self, settings: Settings, parts: dict[str, Part], version: str | None = None) -> None:
        for module in settings.plugins:
            load_plugin(module)
        self.version, self.parts = version, parts
        self.channels: dict[str, Channel] = {}
        for name, entry in CHANNELS.items():
            if name in parts or not entry.trained:
                self.channels[name] = _channel_class(entry.channel)(Source(name, settings, parts.get(name)))
        trained = tuple(name for name in parts if name in self.channels)
        self.blend: Blend = RankBlend((*trained, *LIVE_DEFAULTS))
        if "blend" in parts and set(parts["blend"].meta["channels"]) <= self.channels.keys():
            names = tuple(parts["blend"].meta["channels"])
            self.blend = LearnedBlend(parts["blend"]) if parts["blend"].meta["arrays"] else RankBlend(names)
        self.similar = RankBlend((*(name for name in trained if name not in ABOUT_THE_USER), "covisit", "content"))
        for name in trained:
            self._rehearse(self.channels[name], parts[name], settings)

    @classmethod
    def of(cls, settings: Settings, bundle: Bundle | None) -> "Model":
        return cls(settings, bundle.parts, bundle.version) if bundle else cls(settings, {})

    @staticmethod
    def _rehearse(channel: Channel, part: Part, settings: Settings) -> None:
        """One request, so that a channel that can't work is refused now, and no caller waits for compilation."""
        live, keys = Live(settings), np.array(part.array("keys")[:8])
        touched = np.zeros((len(keys), change.TOUCHED_WORDS), np.int64)
        touched[:, change.KEY] = keys
        live.apply(change.Change(change.FORMAT, ids=[""] * len(keys), touched=touched.tobytes()))
        seeds = keys[:2].copy(), np.ones(len(keys[:2]), np.float32), np.arange(len(keys[:2]))
        channel.retrieve(Query(RecallRequest(), live, 0, 0, words_of(None), seeds, 0, _nobody), 4)


def _nobody(users: list[bytes]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    return np.zeros(len(users) + 1, np.int64), np.empty(0, np.int64), np.empty(0, np.float32)


def _channel_class(channel: str | type[Channel]) -> type[Channel]:
    if not isinstance(channel, str):
        return channel
    module, _, name = channel.partition(":")
    return getattr(importlib.import_module(f"fyke_serving.channels.{module}"), name)


def load_plugin(module: str) -> None:
    try:
        importlib.import_module(module)
    except ImportError as error:
        raise BadInput(f"can't import the plugin `{module}`: {error}") from None


def check_known(names: Iterable[str]) -> None:
    for name in names:
        if name not in CHANNELS:
            raise BadInput(f"there is no channel `{name}`; the channels are {', '.join(CHANNELS)}")
