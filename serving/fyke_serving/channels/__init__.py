"""Every channel by name. A module is imported only when its channel is used."""

from typing import NamedTuple

from fyke_serving.channels.base import Channel


class Entry(NamedTuple):
    channel: str | type[Channel]  # a class, or `module:Class` within this package
    trained: bool


CHANNELS: dict[str, Entry] = {
    "itemcf": Entry("neighbours:Neighbours", trained=True),
    "swing": Entry("neighbours:Neighbours", trained=True),
    "usercf": Entry("usercf:UserCf", trained=True),
    "two_tower": Entry("two_tower:TwoTower", trained=True),
    "mf": Entry("mf:Mf", trained=True),
    "youtube_dnn": Entry("youtube_dnn:YoutubeDnn", trained=True),
    "deep_retrieval": Entry("deep_retrieval:DeepRetrieval", trained=True),
    "item2vec": Entry("pooled:Pooled", trained=True),
    "deepwalk": Entry("pooled:Pooled", trained=True),
    "node2vec": Entry("pooled:Pooled", trained=True),
    "eges": Entry("pooled:Pooled", trained=True),
    "similar_authors": Entry("authors:SimilarAuthors", trained=True),
    "followed_authors": Entry("authors:FollowedAuthors", trained=False),
    "interacted_authors": Entry("authors:InteractedAuthors", trained=False),
    "geohash": Entry("places:Geohash", trained=False),
    "city": Entry("places:City", trained=False),
    "cache": Entry("cache:Cache", trained=False),
    "covisit": Entry("covisit:Covisit", trained=False),
    "content": Entry("content:Content", trained=False),
    "fresh": Entry("fresh:Fresh", trained=False),
    "trending": Entry("trending:Trending", trained=False),
}
