"""node2vec (Grover and Leskovec, arXiv 1607.00653): DeepWalk, with each step biased by the one before."""

from typing import Any

from fyke_offline.embeddings.fit import build_vectors, paired_items, walk_reader
from fyke_offline.embeddings.walks import item_graph
from fyke_offline.job import Job


def build(job: Job) -> dict[str, Any]:
    options = job.settings.channels.node2vec
    reader = walk_reader(item_graph(job.data, options), options, options.p, options.q, job.pool)
    return build_vectors(job, paired_items(job.data), reader, options)
