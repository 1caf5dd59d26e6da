"""Recall requests, with every answer checked."""

import random
from collections import Counter, defaultdict

import fyke
from tests.faults.looping import Loop

PAGES_PER_PAGER = 30
OPTIONS = [{}, {}, {"filter": {"doomed": "yes"}}, {"channels": ["trending", "cache", "covisit"]}]


class Traffic(Loop):
    """`outcomes` counts requests as "answered" or "refused". Any failure but a 503 or a lost connection is raised."""

    pause = 0.005

    def __init__(self, url, seed):
        self._client, self._chance = fyke.Client(url, retries=0, timeout=30), random.Random(seed)
        self.outcomes, self.wrong = Counter(), []
        self.streak = 0  # of answers since the last refusal
        self.model = self.refusal = None

    def __exit__(self, *_):
        super().__exit__()
        self._client.close()

    def _items(self, user, k, **options):
        try:
            result = self._client.recall(user, k, **options)
        except fyke.Unavailable as error:
            self.outcomes["refused"] += 1
            self.streak, self.refusal = 0, str(error)
            return []
        self.outcomes["answered"] += 1
        self.streak, self.model = self.streak + 1, result.model
        return [item.id for item in result.items]


class Recalls(Traffic):
    """For the feed's users."""

    def __init__(self, url, seed, feed, progress):
        super().__init__(url, seed)
        self._feed, self._progress = feed, progress

    def step(self):
        applied = self._progress.applied
        # Half are for users whose events were just applied, which are the first that a fault loses.
        lately = self._feed.events[max(applied - self._chance.randint(1, 300), 0)].get("user")
        user = lately if lately and self._chance.random() < 0.5 else f"u{self._chance.randrange(self._feed.users)}"
        items = self._items(user, 50, **self._chance.choice(OPTIONS))
        if wrong := self._feed.wrongly_served(user, items, applied):
            self.wrong.append(f"{user} got {', '.join(wrong)} with {applied:,} events applied")


class Pages(Traffic):
    """For users of its own, who page with `mark_exposed`."""

    pause = 0.05

    def __init__(self, url, seed):
        super().__init__(url, seed)
        self.shown = defaultdict(set)

    def step(self):
        user = f"pager{self.outcomes['answered'] // PAGES_PER_PAGER}"
        items = self._items(user, 5, mark_exposed=True, filter={"doomed": {"not": "yes"}})
        if wrong := self.shown[user].intersection(items):
            self.wrong.append(f"{user} got {', '.join(sorted(wrong))} on two pages")
        self.shown[user].update(items)
