"""The contract between the trainer and a channel's builder."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from fyke_core.bundle import Part, PartWriter
from fyke_core.settings import Settings
from fyke_offline.dataset import Dataset
from fyke_offline.parallel import Pool


@dataclass(frozen=True)
class Job:
    name: str  # of the channel
    settings: Settings
    data: Dataset
    out: PartWriter  # already holds `keys`, the data's item keys
    part: Callable[[str], Part]  # another channel's part for the same data, built on demand
    progress: Callable[[float], None]  # takes the share done, from 0 to 1
    pool: Pool  # this machine, or a cluster
    previous: Part | None = None  # the last build of this channel, to start from
    unseen: np.ndarray | None = None  # with `previous`: marks the interactions that it wasn't trained on


Builder = Callable[[Job], dict[str, Any]]
"""Writes a channel's files to `job.out` and returns its facts for the manifest, or raises MissingData."""
