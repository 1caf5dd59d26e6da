"""Counts what serving does, in plain numbers that are cheap to add to. Exporters read them."""

from collections import Counter, defaultdict
from dataclasses import dataclass

import numpy as np

from fyke_core.live.catalogue import Catalogue
from fyke_core.live.change import Change
from fyke_serving.answers import Answer, Kind, RecentAnswers


@dataclass(slots=True)
class ChannelTally:
    calls: int = 0
    seconds: float = 0
    errors: int = 0


class Tally:
    """A variant is a scenario's name, or "default". A click counts in the worker that gave the answer it names."""

    def __init__(self) -> None:
        self.channels: defaultdict[str, ChannelTally] = defaultdict(ChannelTally)
        self.answers: Counter[str] = Counter()  # by variant
        self.clicks: Counter[tuple[str, str]] = Counter()  # by variant and channel; "all" counts each click once
        self._served: Counter[tuple[str, str]] = Counter()
        self._uncounted: defaultdict[Kind, list[np.ndarray]] = defaultdict(list)
        self._catalogue, self._recent = Catalogue(0), RecentAnswers()  # rows mean nothing outside their catalogue

    def answered(self, catalogue: Catalogue, answer: Answer) -> str:
        """Returns the answer's request ID."""
        if catalogue is not self._catalogue:
            self._catalogue, self._recent = catalogue, RecentAnswers()
        kind, _, masks = answer
        self.answers[kind[0]] += 1
        uncounted = self._uncounted[kind]
        uncounted.append(masks)
        if len(uncounted) > 256 or len(self._uncounted) > 256:
            self.served()
        return self._recent.add(answer)

    def served(self) -> Counter[tuple[str, str]]:
        """Items returned, by variant and channel; "all" counts each item once."""
        while self._uncounted:
            (variant, channels), pieces = self._uncounted.popitem()
            masks = np.concatenate(pieces)
            self._served[variant, "all"] += len(masks)
            for bit, channel in enumerate(channels):
                self._served[variant, channel] += int(np.count_nonzero(masks & (1 << bit)))
        return self._served

    def watch(self, change: Change) -> None:
        for request_id, key in change.attributed:
            if answer := self._recent.get(request_id):
                (variant, channels), rows, masks = answer
                for mask in masks[self._catalogue.keys[rows] == key].tolist():
                    self.clicks[variant, "all"] += 1
                    self.clicks.update((variant, channel) for bit, channel in enumerate(channels) if mask >> bit & 1)
