"""What the console's pages show."""

from collections.abc import Iterable

import msgspec

from fyke_core.api import RecallRequest, Result
from fyke_core.errors import Damaged
from fyke_core.events import Id
from fyke_core.ids import keys_of
from fyke_core.shelf import Shelf
from fyke_serving.console.timeline import Point
from fyke_serving.inspect import UserView, view_user
from fyke_serving.recaller import Recaller
from fyke_serving.service.metrics import Samples

INSPECTED_ITEMS = 20


class ChannelRow(msgspec.Struct):
    variant: str
    channel: str  # "all" for the variant as a whole
    served: float
    clicks: float
    seconds: float | None  # a call, on average
    errors: float


class BundleRow(msgspec.Struct):
    version: str
    state: str  # serving, refused, damaged, or empty
    built: float | None = None
    events: int | None = None
    score: float | None = None
    parts: list[str] = []


class Overview(msgspec.Struct):
    embedded: bool
    unready: str | None
    workers: float
    items: float
    scenarios: list[str]
    available: list[str]  # channels
    timeline: list[Point]
    channels: list[ChannelRow]
    bundles: list[BundleRow]  # newest first


class UserQuery(msgspec.Struct):
    user: Id


class Feed(msgspec.Struct):
    result: Result
    titles: dict[str, str]
    user: UserView | None = None


def overview(recaller: Recaller, samples: Samples, timeline: Iterable[Point], unready: str | None) -> Overview:
    channels = []
    for (variant, name), served in sorted(samples["items_served_total"].items()):
        calls, errors = (samples[metric].get((name,), 0) for metric in ("channel_calls_total", "channel_errors_total"))
        seconds = samples["channel_seconds_total"][name,] / calls if calls else None
        clicks = samples["clicks_total"].get((variant, name), 0)
        channels.append(ChannelRow(variant, name, served, clicks, seconds, errors))
    shelf = Shelf(recaller.settings.data).nearby  # this runs between requests, which mustn't wait for an object store
    states = {shelf.current(): "refused" if samples["model_refused"][()] else "", recaller.model.version: "serving"}
    versions = sorted({*shelf.versions(), *(name for name, state in states.items() if name and state)}, reverse=True)
    return Overview(
        embedded=not recaller.settings.redis,
        unready=unready,
        workers=samples["workers"][()],
        items=samples["catalogue_items"][()],
        scenarios=list(recaller.settings.scenarios),
        available=list(recaller.model.channels),
        timeline=list(timeline),
        channels=channels,
        bundles=[_bundle_row(shelf, version, states.get(version, "")) for version in versions],
    )


def _bundle_row(shelf: Shelf, version: str, state: str) -> BundleRow:
    try:
        manifest = shelf.manifest(version)
    except Damaged:
        return BundleRow(version, state or "damaged")
    built = max((part.built for part in manifest.parts.values()), default=None)
    return BundleRow(version, state, built, manifest.log_rows, manifest.score, list(manifest.parts))


def feed(recaller: Recaller, request: RecallRequest, user: UserView | None = None) -> Feed:
    """An explained recall that leaves no trace, with the titles of all the items that the page will name."""
    result = recaller.preview(msgspec.structs.replace(request, explain=True, fields=["author", "city"]))
    named = {item.id for item in result.items}
    named |= {reason.because for item in result.items for reason in item.explain or () if reason.because}
    if user:
        named |= {*(entry.item for entry in user.history), *user.cache}
    catalogue = recaller.replica.live.catalogue
    rows = zip(named, catalogue.table.rows(keys_of(named)).tolist(), strict=True)
    return Feed(result, {item: catalogue.fields(row).get("title", "") for item, row in rows if row >= 0}, user)


def inspected(recaller: Recaller, query: UserQuery) -> Feed:
    return feed(recaller, RecallRequest(user=query.user, k=INSPECTED_ITEMS), view_user(recaller, str(query.user)))
