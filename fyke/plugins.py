"""Adding a channel from outside the package."""

from typing import TYPE_CHECKING

from fyke_core.errors import BadInput
from fyke_serving.channels import CHANNELS, Entry
from fyke_serving.channels.base import Channel

if TYPE_CHECKING:
    from fyke_offline.job import Builder

__all__ = ["Channel", "register_channel"]


def register_channel(name: str, channel: type[Channel], builder: Builder | None = None) -> None:
    """Make a channel known to engines made from now on. With a `builder`, it is a trained channel."""
    if not name.isidentifier() or name in ("all", "blend"):
        raise BadInput(f"`{name}` can't name a channel: use letters, digits and underscores")
    CHANNELS[name] = Entry(channel, trained=builder is not None)
    if builder:
        from fyke_offline.builders import BUILDERS

        BUILDERS[name] = builder
