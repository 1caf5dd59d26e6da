"""Similar authors: the cosine of their audiences, an audience being the users who liked any of an author's items."""

from typing import Any

import numpy as np

from fyke_core.errors import MissingData
from fyke_core.ids import feature_key
from fyke_offline.job import Job
from fyke_offline.neighbours.table import Rows, best_products, inverse_power, save_table

NEIGHBOURS = 50


def build(job: Job) -> dict[str, Any]:
    data = job.data
    names = [fields.get("author") for fields in data.item_fields]
    rows = {name: row for row, name in enumerate(name for name in dict.fromkeys(names) if name is not None)}
    if not rows:
        raise MissingData("no item has an author")
    authors = np.array([rows.get(name, -1) for name in names])[data.items]
    pairs = np.unique(((data.users.astype(np.int64) << 32) | authors)[authors >= 0])
    indptr = np.searchsorted(pairs, np.arange(data.user_count + 1) << 32)
    read = Rows(indptr, pairs.astype(np.int32), np.ones(len(pairs), np.float32))
    read = read.scaled(by_column=inverse_power(np.bincount(read.columns, minlength=len(rows)), 0.5))
    table = best_products(read.transposed(len(rows)), read, NEIGHBOURS, job.progress, job.pool)
    job.out.save(author_keys=np.array([feature_key("author", name) for name in rows], np.int64))
    return save_table(job.out, table, "author_")
