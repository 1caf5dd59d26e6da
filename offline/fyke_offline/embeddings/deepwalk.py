"""DeepWalk (Perozzi et al., arXiv 1403.6652): skip-gram over random walks on the graph of consecutive items."""

from typing import Any

from fyke_offline.embeddings.fit import build_vectors, paired_items, walk_reader
from fyke_offline.embeddings.walks import item_graph
from fyke_offline.job import Job


def build(job: Job) -> dict[str, Any]:
    options = job.settings.channels.deepwalk
    reader = walk_reader(item_graph(job.data, options), options, pool=job.pool)
    return build_vectors(job, paired_items(job.data), reader, options)
