"""Item2vec (Barkan and Koenigstein, arXiv 1603.04259): skip-gram over each user's items."""

from typing import Any

from fyke_offline.embeddings.fit import build_vectors, history_reader, paired_items
from fyke_offline.job import Job


def build(job: Job) -> dict[str, Any]:
    options = job.settings.channels.item2vec
    return build_vectors(job, paired_items(job.data), history_reader(job.data, options), options)
