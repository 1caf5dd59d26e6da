"""What the channels that aren't trained need the log to hold."""

import polars as pl

from fyke_offline.dataset import Dataset

_ITEM_FIELDS = {
    "geohash": ({"lat"}, "no item has coordinates"),
    "city": ({"city"}, "no item has a city"),
    "followed_authors": ({"author"}, "no item has an author"),
    "interacted_authors": ({"author"}, "no item has an author"),
    "content": ({"title", "features", "vector", "author", "city"}, "no item has a title or features"),
}
_EVENT_TYPES = {"followed_authors": "follow", "cache": "ranked"}


def lacking(data: Dataset) -> dict[str, str]:
    """The untrained channels that have nothing to work from, and why."""
    fields = data.item_fields.names()
    types = set(data.log.select(pl.col("type").unique()).collect()["type"])
    return {
        **{name: f"there are no `{kind}` events" for name, kind in _EVENT_TYPES.items() if kind not in types},
        **{name: reason for name, (wanted, reason) in _ITEM_FIELDS.items() if not wanted & fields},
    }
