"""Settings of training as a whole."""

from typing import Annotated, Literal

import msgspec

from fyke_core.options.base import Count, NonNegative, Options, Positive, Share


class TrainOptions(Options, frozen=True):
    channels: tuple[str, ...] = ("itemcf", "swing", "two_tower")
    device: str = "cpu"
    ray: str | None = None  # HOST:PORT of the head of a Ray cluster to train on
    seed: Annotated[int, msgspec.Meta(ge=0, le=2**62)] = 0
    max_history: Count = 1000  # newest items of one user that count, so that a bot can't dominate
    learn_blend: bool = True
    holdout: Literal["auto", "time", "users"] = "auto"  # the latest events, or some users' last items
    min_score_ratio: Share = 0.7  # of the serving bundle's validation score; below it, nothing is published
    keep: Count = 5  # bundles
    every_minutes: Positive = 60
    growth: Positive = 0.2  # retrain early once the log has grown by this share
    costly: tuple[str, ...] = ("two_tower", "youtube_dnn", "deep_retrieval", "mf")
    costly_every_minutes: NonNegative = 360
