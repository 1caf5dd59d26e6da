"""Events as columns, ready to apply."""

from dataclasses import dataclass, field, replace

import numpy as np

from fyke_core.events import ITEM_FIELDS, REQUIRED, Event, given_fields
from fyke_core.ids import feature_key, keys_of, user_digest, user_keys_of
from fyke_core.kernels import kernel, tie_breaks
from fyke_core.live.change import Edit
from fyke_core.state.actions import Actions, id_tag
from fyke_core.state.transition import ACTION, CITY, DISLIKE, EXPOSURE, RANKED, Activity


@dataclass
class Batch:
    digests: list[bytes]  # of the users
    rows: Activity
    names: list[str]  # item IDs
    named: np.ndarray  # by row: its position in `names`, or -1
    rare: list[tuple[int, Event]] = field(default_factory=list)  # (user, event) for what the kernel doesn't handle
    edits: list[Edit] = field(default_factory=list)
    requests: dict[int, str] = field(default_factory=dict)  # an action's `request_id`, by its position in `names`
    backfill: bool = False  # see `Change.backfill`

    def sort(self) -> None:
        rows = self.rows
        if len(rows.users) > 1:
            ties = tie_breaks(user_keys_of(self.digests)[rows.users], rows.keys)
            order = _ordered(rows.users, rows.times, ties, rows.marks, len(self.digests))
            self.rows, self.named = Activity(*(column[order] for column in rows)), self.named[order]

    def of_users(self, begin: int, end: int) -> Batch:
        """The part of a sorted batch that concerns these users. Item edits go with the first."""
        first, last = np.searchsorted(self.rows.users, (begin, end))
        rows = Activity(*(column[first:last] for column in self.rows))
        rare = [(user - begin, event) for user, event in self.rare if begin <= user < end]
        rows, edits = rows._replace(users=rows.users - np.int32(begin)), [] if begin else self.edits
        digests, named = self.digests[begin:end], self.named[first:last]
        return replace(self, digests=digests, rows=rows, named=named, rare=rare, edits=edits)


@kernel
def _ordered(users: np.ndarray, times: np.ndarray, ties: np.ndarray, marks: np.ndarray, user_count: int) -> np.ndarray:
    """Sorts by all four columns: by counting for users, then a Shell sort of each one's few, nearly sorted rows."""
    ends = np.zeros(user_count + 1, np.int64)
    for user in users:
        ends[user + 1] += 1
    for user in range(user_count):
        ends[user + 1] += ends[user]
    order = np.empty(len(users), np.int64)
    for row, user in enumerate(users):
        order[ends[user]] = row
        ends[user] += 1
    begin = 0
    for end in ends[:user_count]:
        gap = end - begin
        while gap > 1:
            gap = gap // 4 + 1 if gap > 16 else 1
            for i in range(begin + gap, end):
                row, j = order[i], i
                while j - gap >= begin:
                    other = order[j - gap]
                    if (times[other], ties[other], marks[other]) <= (times[row], ties[row], marks[row]):
                        break
                    order[j] = other
                    j -= gap
                order[j] = row
        begin = end
    return order


def batch_of(events: list[Event], actions: Actions, cache_top: int) -> Batch:
    """The batch for checked and stamped events."""
    users: dict[str, int] = {}
    names: list[str] = []
    spans: list[int] = []  # five numbers an event: user, kind, time, mark, items
    cities: list[tuple[int, str, int]] = []
    rare, edits, requests, event_ids = [], [], {}, set()
    marks = actions.marks
    for event in events:
        kind = event.type
        if event.id is not None:
            if event.id in event_ids:
                continue
            event_ids.add(event.id)
        if kind == "item" or kind == "delete_item":
            edits.append(Edit(event.item, event.ts, given_fields(event, ITEM_FIELDS) if kind == "item" else None))
            continue
        user = users.setdefault(event.user, len(users))
        if event.city is not None:
            cities.append((user, event.city, event.ts))
        if kind in marks:
            spans += (user, ACTION, event.ts, marks[kind] if event.id is None else marks[kind] | id_tag(event.id), 1)
            if event.request_id is not None:
                requests[len(names)] = event.request_id
            names.append(event.item)
        elif kind == "exposure":
            spans += (user, EXPOSURE, event.ts, 0, len(event.items))
            names += event.items
        elif kind == "ranked":
            for rank, item in enumerate(event.items[:cache_top]):
                spans += (user, RANKED, event.ts, rank, 1)
                names.append(item)
        elif kind == "dislike":
            spans += (user, DISLIKE, event.ts, 0, 1)
            names.append(event.item)
        elif kind in REQUIRED:  # else an old log's action that the settings have dropped
            rare.append((user, event))
    keys, named = keys_of(names), np.arange(len(names) + len(cities))
    if cities:
        city_keys = {city: feature_key("city", city) for city in {city for _, city, _ in cities}}
        spans += [number for user, _, time in cities for number in (user, CITY, time, 0, 1)]
        keys, named[len(names) :] = np.concatenate((keys, [city_keys[city] for _, city, _ in cities])), -1
    table = np.array(spans, np.int64).reshape(-1, 5)
    rows = Activity(*_spread(table, keys))
    batch = Batch(list(map(user_digest, users)), rows, names, named, rare, edits, requests)
    batch.sort()
    return batch


@kernel
def _spread(spans: np.ndarray, keys: np.ndarray) -> tuple[np.ndarray, ...]:
    """The columns of `Activity`, with each event's values repeated for its items."""
    users, kinds = np.empty(len(keys), np.int32), np.empty(len(keys), np.int32)
    times, marks = np.empty(len(keys), np.int64), np.empty(len(keys), np.int32)
    row = 0
    for span in spans:
        for _ in range(span[4]):
            users[row], kinds[row], times[row], marks[row] = span[0], span[1], span[2], span[3]
            row += 1
    return users, kinds, keys, times, marks
