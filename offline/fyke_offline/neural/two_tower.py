"""Builds `two_tower`: a full training, or one epoch over the new data from where the last one ended."""

from typing import Any

import msgspec
import numpy as np

from fyke_core.bundle import Part
from fyke_core.ids import key_of
from fyke_core.indexes import build_index
from fyke_core.options.neural import TowerOptions
from fyke_core.towers.vocabulary import Vocabulary
from fyke_offline.job import Job
from fyke_offline.neural.loop import Trainer
from fyke_offline.neural.starts import start_from_part, start_from_pretrained
from fyke_offline.neural.towers import Towers

MAX_NEW_SHARE = 0.5  # of the interactions, counted since the last full training
_PROBED_USERS, _PROBED_ITEMS = 256, 100_000


def build(job: Job) -> dict[str, Any]:
    options = job.settings.channels.two_tower
    previous = _resumable(job)
    model = Towers(job, options, previous)
    start_from_pretrained(model, job)
    if previous and job.unseen is not None:
        start_from_part(model, previous)
        Trainer(model, job.pool).update(job.progress)
        epochs, updated = 1, previous.meta["updated"] + int(job.unseen.sum())
    else:
        epochs, updated = Trainer(model, job.pool).fit(job.progress), 0
    vectors = model.all_item_vectors()
    build_index(vectors, "cosine", options.index, job.out.folder)
    job.out.save(clicks=job.data.popularity.astype(np.int32))
    facts = {"epochs": epochs, "updated": updated, "recipe": _recipe(options), "peak": _peak(model, vectors)}
    return facts | {"temperature": options.temperature} | model.save(job.out)


def _resumable(job: Job) -> Part | None:
    """The previous build, if one epoch over the new data can stand in for a full training."""
    options, previous = job.settings.channels.two_tower, job.previous
    if not options.warm_start or previous is None or job.unseen is None:
        return None
    if previous.meta.get("recipe") != _recipe(options):
        return None
    if previous.meta["updated"] + job.unseen.sum() > MAX_NEW_SHARE * len(job.unseen):
        return None
    # A catalogue that arrives after the clicks brings features that the few new examples can't train.
    for kind, holders in (("item", job.data.item_fields), ("user", job.data.user_fields)):
        if not len(Vocabulary.load(previous, kind).keys) and len(holders.vocabulary().keys):
            return None
    return previous


def _recipe(options: TowerOptions) -> str:
    """Names the settings that shape the weights."""
    values = {name: getattr(options, name) for name in TowerOptions.__struct_fields__}
    return f"{key_of(msgspec.json.encode(values).decode()):x}"


def _peak(model: Towers, vectors: np.ndarray) -> float:
    """A user's usual cosine with their nearest item."""
    users = model.users_before(model.random.integers(len(model.data.items), size=_PROBED_USERS)).cpu().numpy()
    return float((users @ vectors[:_PROBED_ITEMS].T).max(axis=1).mean())
