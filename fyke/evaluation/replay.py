"""Replays the test period on the log's own clock: recall for each action's user, then ingest the action."""

from collections import defaultdict
from collections.abc import Callable, Sequence

import msgspec
import numpy as np

from fyke.engine import Engine
from fyke.evaluation.bench import BLEND, Bench
from fyke.evaluation.splits import Case, Split
from fyke_core.log import to_events
from fyke_core.stores.sqlite import SqliteStore
from fyke_core.times import HOUR, SECOND
from fyke_stream.bulk import apply_rows

FROZEN = "frozen blend"


class Hour(msgspec.Struct):
    start: int  # epoch seconds
    actions: int  # that were scored
    live: float  # the blend's recall at the largest k
    frozen: float


def replay(
    bench: Bench, split: Split, channels: Sequence[str], sample: int | None, progress: Callable[[float], None]
) -> list[Hour]:
    """Scores every action, or a `sample` of them; all events are ingested either way.

    The frozen engine has the same bundle and is told each user's own clicks, but never ingests anything.
    """
    engine, events = bench.engine, list(to_events(split.later))
    is_action = split.later["type"].is_in(list(engine.settings.actions)).to_numpy()
    scored = set(np.random.default_rng(0).permutation(np.flatnonzero(is_action))[:sample].tolist())
    since_start: defaultdict[str, list[str]] = defaultdict(list)
    recalls: defaultdict[int, list[tuple[float, float]]] = defaultdict(list)
    ingested, last_n = 0, engine.settings.last_n
    with Engine(settings=engine.settings, clock=engine.clock, store=SqliteStore(None)) as frozen:
        apply_rows(frozen.intake.applier, split.train)
        for position, event in enumerate(events):
            if position in scored:
                bench.now = event.ts / SECOND
                engine.intake.accept(events[ingested:position])
                ingested, case = position, Case(event.user, [event.item])
                for channel in channels:
                    bench.measure(channel, case, channel=channel)
                told = case._replace(history=since_start[event.user][-last_n:])
                recalls[event.ts // HOUR].append((bench.measure(BLEND, case), bench.measure(FROZEN, told, frozen)))
                progress(position / len(events))
            if is_action[position]:
                since_start[event.user].append(event.item)
    return [Hour(hour * 3600, len(pairs), *np.mean(pairs, axis=0).tolist()) for hour, pairs in recalls.items()]
