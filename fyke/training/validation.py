"""Replays held-out events through the serving code, each request before the event that it should predict."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from itertools import chain, islice

import numpy as np
import polars as pl

from fyke_core import blending
from fyke_core.api import RecallRequest
from fyke_core.errors import FykeError
from fyke_core.events import Event
from fyke_core.ids import keys_of
from fyke_core.log import to_events
from fyke_core.settings import Settings
from fyke_core.stores.sqlite import SqliteStore
from fyke_offline.blend import Example, K, example_of
from fyke_offline.fields import in_pieces
from fyke_offline.holdout import DESCRIPTIONS, Holdout
from fyke_serving.blend import features_of
from fyke_serving.model import Model
from fyke_serving.pipeline import Pipeline
from fyke_serving.recaller import Recaller
from fyke_stream.apply import Applier
from fyke_stream.bulk import apply_rows

MAX_REQUESTS = 12_000
RIVAL_EVERY = 4  # requests; the serving bundle's score needs less precision than a fit does
GUEST_EVERY = 50  # requests; no held-out user is new, and the blend must know what to do for those who are
WARM_UP_EVENTS = 1_000_000  # of other users, before the held-out ones, that feed the live signals

Case = tuple[str | None, list[str | int], list[str]]
"""A user, their items that the state lacks, and the items that they went on to choose."""


@dataclass(frozen=True)
class Validation:
    examples: list[Example]
    rival_recall: float | None


def validate(
    holdout: Holdout,
    model: Model,
    channels: tuple[str, ...],
    rival: Model | None,
    settings: Settings,
    progress: Callable[[float], None],
) -> Validation:
    """Examples of the channels' candidates, and the `rival`'s recall on the same requests."""
    # Exposures stay out: each chosen item was exposed just before, and would always be filtered.
    replayed = pl.col("type").is_in([*settings.actions, *DESCRIPTIONS, "search", "follow", "unfollow", "dislike"])
    after, random = holdout.after.filter(replayed), np.random.default_rng(settings.train.seed)
    now = [(holdout.start or after["ts"][-1]) / 1e9]
    examples, rival_recalls = [], []
    with closing(SqliteStore(None)) as store:
        applier, recaller = Applier(store, settings, lambda: now[0]), Recaller(store, settings, model, lambda: now[0])
        apply_rows(applier, _warm_up(holdout.before.filter(replayed), after))
        cases = _in_time(after, applier, now, random) if holdout.start else _by_user(after, settings)
        for done, (user, history, items) in cases:
            wanted = keys_of(items)
            pipeline = _pipeline(recaller, model, RecallRequest(user=user, history=history, channels=list(channels)))
            candidates, keys = pipeline.gather(channels, blending.DEPTH), pipeline.query.live.catalogue.keys
            gains = (keys[candidates.rows][:, None] == wanted).any(axis=1) / len(wanted)
            examples.append(example_of(features_of(pipeline.query, candidates), candidates.ranks, gains, random))
            if rival and len(examples) % RIVAL_EVERY == 0:
                rows = _pipeline(recaller, rival, RecallRequest(user=user, history=history, k=K)).run().rows
                rival_recalls.append(np.isin(wanted, keys[rows]).mean())
            progress(done)
    return Validation(examples, float(np.mean(rival_recalls)) if rival_recalls else None)


def _pipeline(recaller: Recaller, model: Model, request: RecallRequest) -> Pipeline:
    recaller.model = model
    (pipeline,) = recaller.pipelines([request])
    if isinstance(pipeline, FykeError):
        raise pipeline
    return pipeline


def _warm_up(before: pl.LazyFrame, after: pl.DataFrame) -> pl.DataFrame:
    """The earlier events that matter: the catalogue, the held-out users' own, and everyone's latest."""
    times = before.filter(pl.col("type") != "item").select(pl.col("ts").top_k(WARM_UP_EVENTS).min())
    is_recent, is_theirs = pl.col("ts") >= (times.collect().item() or 0), pl.col("user").is_in(after["user"].implode())
    return before.filter((pl.col("type") == "item") | is_recent | is_theirs).collect()


def _in_time(
    after: pl.DataFrame, applier: Applier, now: list[float], random: np.random.Generator
) -> Iterator[tuple[float, Case]]:
    """A sample of the actions, each given when all earlier events, and no others, have been applied."""
    events, waiting, read = to_events(after), list[Event](), 0
    actions = np.flatnonzero(after["type"].is_in(list(applier.actions.marks)))
    for position in np.sort(random.permutation(actions)[:MAX_REQUESTS]).tolist():
        now[0] = after["ts"][position] / 1e9
        for piece in in_pieces(chain(waiting, islice(events, position - read))):
            applier.apply(piece)
        event = next(events)
        waiting, read = [event], position + 1
        yield position / len(after), (event.user, [], [event.item])


def _by_user(after: pl.DataFrame, settings: Settings) -> Iterator[tuple[float, Case]]:
    """Each user's held-out items in turn. Those with equal times have no order, and are asked for together."""
    latest = after.filter(pl.col("type").is_in(list(settings.actions))).group_by("user", "item").agg(pl.max("ts"))
    steps = latest.group_by("user", "ts").agg(pl.col("item").sort()).sort("user", "ts")
    histories: defaultdict[str, list[str | int]] = defaultdict(list)
    for position, (user, _, items) in enumerate(steps.iter_rows()):
        yield position / len(steps), (user, histories[user][:], items) if position % GUEST_EVERY else (None, [], items)
        histories[user] += items
