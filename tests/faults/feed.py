"""Generated events of every type, and what a recall must leave out once the first so many are applied."""

import random
import time
from collections import defaultdict

KINDS = {"click": 50, "like": 6, "exposure": 25, "ranked": 8, "dislike": 2, "follow": 3, "unfollow": 1, "search": 1}
KINDS |= {"user": 1, "item": 2}
HEAVY_USERS, HEAVY_CLICKS = 3, 350  # more than a history holds, and fewer than would shrink their votes
WITHDRAWALS, GUESTS = 60, 100
ERASED = "erased"  # starts the IDs of what only deleted users clicked. Whether trends saw those depends on timing


def ordinary_event(chance, users, items):
    """Without a time. Low numbers are the popular items."""

    def item():
        return f"i{int(items * chance.random() ** 3)}"

    kind, user = chance.choices(list(KINDS), KINDS.values())[0], f"u{chance.randrange(users)}"
    if kind == "item":
        return {"type": kind, "item": item(), "features": {"price": chance.randrange(100)}}
    if kind in ("exposure", "ranked"):
        return {"type": kind, "user": user, "items": [item() for _ in range(6)]}
    if kind in ("follow", "unfollow"):
        return {"type": kind, "user": user, "author": f"a{chance.randrange(5)}"}
    if kind == "search":
        return {"type": kind, "user": user, "query": f"word{chance.randrange(50)}"}
    if kind == "user":
        return {"type": kind, "user": user, "city": f"c{chance.randrange(5)}"}
    return {"type": kind, "user": user, "item": item()}


def description(item, number):
    return {"type": "item", "item": item, "title": f"word{number % 50}", "author": f"a{number % 5}"}


class Feed:
    def __init__(self, seed, size):
        self._chance, self.users, self.items = random.Random(seed), size // 50, max(size // 100, 500)
        self.events = [description(f"i{number}", number) for number in range(self.items)]
        self.seen = defaultdict(dict)  # user, then item, to the position of the event that bars it
        self.withdrawn = {}  # likewise, for everyone
        self._doomed = None
        for turn in range(size):
            if turn % (size // WITHDRAWALS) == 0:
                self._withdraw()
            if turn % (size // GUESTS) == 0:
                self._guest(turn)
            self._act(size)
        start = time.time_ns() // 1000 - 3600 * 10**6
        for position, event in enumerate(self.events):
            event["ts"] = start + position * 3000 * 10**6 // len(self.events)

    def wrongly_served(self, user, items, applied):
        seen = self.seen.get(user, {})
        return [item for item in items if min(seen.get(item, applied), self.withdrawn.get(item, applied)) < applied]

    def _add(self, event):
        if event["type"] in ("click", "like", "dislike", "exposure"):
            for item in event.get("items") or [event["item"]]:
                self.seen[event["user"]].setdefault(item, len(self.events))
        self.events.append(event)

    def _act(self, size):
        chance, event = self._chance, ordinary_event(self._chance, self.users, self.items)
        if chance.random() < HEAVY_USERS * HEAVY_CLICKS / size:
            user, item = f"heavy{chance.randrange(HEAVY_USERS)}", f"i{chance.randrange(self.items)}"
            event = {"type": "click", "user": user, "item": item}
        elif event["type"] == "click" and chance.random() < 0.08:
            event["item"] = self._doomed
        self._add(event)

    def _withdraw(self):
        """Ends the item that is being made popular, and starts the next."""
        if self._doomed:
            self.withdrawn[self._doomed] = len(self.events)
            ending = self._chance.choice([{"hidden": True}, {"expires": 1_000_000_000}, {"type": "delete_item"}])
            self._add({"type": "item", "item": self._doomed} | ending)
        self._doomed = f"doomed{len(self.withdrawn)}"
        self._add(description(self._doomed, len(self.withdrawn)) | {"features": {"doomed": "yes"}})

    def _guest(self, turn):
        guest, is_merged = f"guest{turn}", self._chance.random() < 0.5
        self._add({"type": "click", "user": guest, "item": f"{'kept' if is_merged else ERASED}{turn}"})
        self._add({"type": "exposure", "user": guest, "items": [f"i{self._chance.randrange(20)}"]})
        seen, self.seen[guest] = self.seen[guest], {}
        if is_merged:
            account = f"u{self._chance.randrange(self.users)}"
            self.seen[account] = dict.fromkeys(seen, len(self.events)) | self.seen[account]
            self._add({"type": "merge_user", "user": account, "from": guest})
        else:
            self._add({"type": "delete_user", "user": guest})
