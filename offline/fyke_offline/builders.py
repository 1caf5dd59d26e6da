"""Every trained channel's builder by name. A module is imported only when its channel is built."""

from fyke_offline.job import Builder

BUILDERS: dict[str, str | Builder] = {  # a function, or `module:function` within this package
    "itemcf": "neighbours.itemcf:build",
    "swing": "neighbours.swing:build",
    "usercf": "neighbours.usercf:build",
    "similar_authors": "neighbours.authors:build",
    "item2vec": "embeddings.item2vec:build",
    "deepwalk": "embeddings.deepwalk:build",
    "node2vec": "embeddings.node2vec:build",
    "eges": "embeddings.eges:build",
    "mf": "neural.mf:build",
    "two_tower": "neural.two_tower:build",
    "youtube_dnn": "neural.youtube_dnn:build",
    "deep_retrieval": "neural.deep_retrieval:build",
}
