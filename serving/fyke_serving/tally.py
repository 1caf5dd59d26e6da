"""Counts what serving does, in plain numbers that are cheap to add to. Exporters read them."""

from collections import Counter, OrderedDict, defaultdict
from dataclasses import dataclass

import numpy as np

from fyke_core.live.change import Change

REMEMBERED_ITEMS = 2_000_000  # of recent answers, at 16 bytes each, to join clicks to


@dataclass(slots=True)
class ChannelTally:
    calls: int = 0
    seconds: float = 0
    errors: int = 0


Answer = tuple[str, tuple[str, ...], np.ndarray, np.ndarray]
"""The variant, its channels, and each item's key and bit mask of channels."""


class Tally:
    """A variant is a scenario's name, or "default". A click counts in the worker that gave the answer it names."""

    def __init__(self) -> None:
        self.channels: defaultdict[str, ChannelTally] = defaultdict(ChannelTally)
        self.answers: Counter[str] = Counter()  # by variant
        self.clicks: Counter[tuple[str, str]] = Counter()  # by variant and channel; "all" counts each click once
        self._served: Counter[tuple[str, str]] = Counter()
        self._uncounted: defaultdict[tuple[str, tuple[str, ...]], list[np.ndarray]] = defaultdict(list)
        self._recent: OrderedDict[str, Answer] = OrderedDict()
        self._recent_items = 0

    def answered(self, request_id: str, answer: Answer) -> None:
        variant, channels, _, masks = answer
        self.answers[variant] += 1
        uncounted = self._uncounted[variant, channels]
        uncounted.append(masks)
        if len(uncounted) > 256 or len(self._uncounted) > 256:
            self.served()
        self._recent[request_id] = answer
        self._recent_items += len(masks) + 32  # an empty answer has its overhead too
        while self._recent_items > REMEMBERED_ITEMS:
            self._recent_items -= len(self._recent.popitem(last=False)[1][3]) + 32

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
                variant, channels, keys, masks = answer
                for mask in masks[keys == key].tolist():
                    self.clicks[variant, "all"] += 1
                    self.clicks.update((variant, channel) for bit, channel in enumerate(channels) if mask >> bit & 1)
