"""The channels and blend of one bundle. A request uses one `Model` from start to end."""

import importlib
from collections.abc import Iterable
from pkgutil import resolve_name

from fyke_core.bundle import Bundle, Part
from fyke_core.errors import BadInput
from fyke_core.live.replica import Live
from fyke_core.settings import Settings
from fyke_serving.blend import Blend, LearnedBlend, RankBlend
from fyke_serving.channels import CHANNELS
from fyke_serving.channels.base import Channel, Source, TrainedChannel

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

    @classmethod
    def of(cls, settings: Settings, bundle: Bundle | None) -> Model:
        return cls(settings, bundle.parts, bundle.version) if bundle else cls(settings, {})

    def link(self, live: Live) -> None:
        """Match the bundle's rows to the catalogue's ahead of the first request. Another thread may be using `live`."""
        for channel in self.channels.values():
            if isinstance(channel, TrainedChannel):
                channel.own_rows(live)


def _channel_class(channel: str | type[Channel]) -> type[Channel]:
    return resolve_name(f"fyke_serving.channels.{channel}") if isinstance(channel, str) else channel


def load_plugin(module: str) -> None:
    try:
        importlib.import_module(module)
    except ImportError as error:
        raise BadInput(f"can't import the plugin `{module}`: {error}") from None


def check_known(names: Iterable[str]) -> None:
    for name in names:
        if name not in CHANNELS:
            raise BadInput(f"there is no channel `{name}`; the channels are {', '.join(CHANNELS)}")
