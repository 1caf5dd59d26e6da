"""UserCF: each user's nearest neighbours by the items that they share."""

from typing import Any

import numpy as np

from fyke_core.errors import MissingData
from fyke_core.ids import user_digest
from fyke_core.options.neighbours import UserCfOptions
from fyke_offline.dataset import Dataset
from fyke_offline.job import Job
from fyke_offline.neighbours.table import Rows, best_products, inverse_power, liked_sets, save_table
from fyke_offline.parallel import LOCAL, Pool, Progress


def build(job: Job) -> dict[str, Any]:
    data = job.data
    table = similar_users(data, job.settings.channels.usercf, job.settings.train.seed, job.progress, job.pool)
    if not len(table.columns):
        raise MissingData("no two users have liked the same item yet")
    digests = np.frombuffer(b"".join(map(user_digest, data.user_ids)), np.uint8).reshape(data.user_count, -1)
    job.out.save(user_keys=data.user_keys, user_digests=digests)
    return save_table(job.out, table)


def similar_users(data: Dataset, options: UserCfOptions, seed: int, progress: Progress, pool: Pool = LOCAL) -> Rows:
    items = liked_sets(data)
    items = items.scaled(by_row=inverse_power(items.sizes, 0.5))
    audiences = items.transposed(data.item_count).sampled(options.max_users, seed)
    if options.damp_popular:
        audiences = audiences.scaled(by_row=inverse_power(np.log1p(data.popularity), 1))
    return best_products(items, audiences, options.neighbours, progress, pool)
