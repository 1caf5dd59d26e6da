"""What online learning has found out about items that are newer than the bundle."""

import numpy as np

from fyke_core.arrays import grown
from fyke_core.keytable import KeyTable
from fyke_core.live.change import Pulls, table

MAX_ITEMS = 100_000


class PullSums:
    """Per item, the sum of its ID embedding's gradients under one part. A new part starts it afresh."""

    def __init__(self) -> None:
        self.stamp = 0
        self.table = KeyTable()
        self.sums = np.zeros((0, 0), np.float32)
        self.counts = np.zeros(0, np.int32)
        self.revision = 0

    def add(self, pulls: Pulls) -> None:
        keys = table(pulls.keys, np.int64, 1)[:, 0]
        vectors = table(pulls.vectors, np.float16, len(pulls.vectors) // 2 // len(keys))
        if pulls.stamp != self.stamp:
            self.stamp, self.table = pulls.stamp, KeyTable()
            self.sums, self.counts = np.zeros((0, vectors.shape[1]), np.float32), np.zeros(0, np.int32)
        rows = self.table.add(keys) if self.table.size < MAX_ITEMS else self.table.rows(keys)
        self.sums, self.counts = grown(self.sums, self.table.size), grown(self.counts, self.table.size)
        np.add.at(self.sums, rows[rows >= 0], vectors[rows >= 0].astype(np.float32))
        np.add.at(self.counts, rows[rows >= 0], 1)
        self.revision += 1
