"""A generated catalogue and audience of any size, the same for the same arguments.

Items form niches of about 40 within a topic, and series of five within a niche. Each user has three favourite niches,
a city and an author. A visit starts from one of those or from what is new, then mostly stays in the series or niche.

    world = World(items=100_000, users=50_000)
    engine.load(world.rows(events=2_000_000))    # or `catalogue()`, then each of `history(events)`
    engine.ingest(world.traffic(100))
"""

import time
from collections import deque
from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl

from fyke.demo import words
from fyke_core.log import SCHEMA, as_rows
from fyke_core.times import DAY, SECOND

NICHE_SIZE, SERIES_LENGTH, AUTHOR_SIZE = 40, 5, 20
VISIT_LENGTH = 5  # actions, on average
PAGE = 8  # items in an exposure
NEW_SHARE = 0.15  # of items are published during the history
EVENTS_AT_ONCE = 1_000_000
ACTIONS = {"click": 0.88, "like": 0.07, "favorite": 0.02, "share": 0.02, "purchase": 0.01}


class _Pool:
    """Draws items from groups, by appeal, among those published in a span of time."""

    def __init__(self, groups: np.ndarray, published: np.ndarray, appeal: np.ndarray) -> None:
        keys = groups.astype(np.int64) << 34 | published
        self._items = np.argsort(keys, kind="stable")
        self._keys, self._totals = keys[self._items], np.concatenate(([0], np.cumsum(appeal[self._items])))

    def draw(self, random: np.random.Generator, groups: Any, until: np.ndarray, since: Any = 0) -> np.ndarray:
        """-1 where there is no such item."""
        groups = np.int64(1 << 34) * groups
        first, end = self._keys.searchsorted(groups + since), self._keys.searchsorted(groups + until, "right")
        drawn = random.uniform(self._totals[first], self._totals[end])
        return np.where(end > first, self._items[(self._totals.searchsorted(drawn) - 1).clip(0)], -1)


class World:
    """`days` of history end at `end` (epoch seconds; by default, now). Arrays are by position in the ID series."""

    def __init__(
        self, items: int = 2000, users: int = 1000, seed: int = 0, end: float | None = None, days: float = 14
    ) -> None:
        self.end = int(time.time() if end is None else end)
        self.start = self.end - int(days * DAY / SECOND)
        self._seed, random = seed, np.random.default_rng([seed, 0])
        self._live = np.random.default_rng([seed, 1])
        self._debuts: deque[str] = deque(maxlen=20)
        self._debut_count = 0

        rows, niches, authors = np.arange(items), -(-items // NICHE_SIZE), -(-items // AUTHOR_SIZE)
        self.item_ids = "i" + pl.Series(random.permutation(items)).cast(pl.String)  # their order says nothing
        self.user_ids = "u" + pl.Series(np.arange(users)).cast(pl.String)
        self.item_niches, self.item_authors = rows // NICHE_SIZE, rows // AUTHOR_SIZE
        self.item_topics = self.item_niches % len(words.TOPICS)
        self.item_cities = random.integers(len(words.CITIES), size=items)
        self.titles = _titles(rows)
        is_new = (random.random(items) < NEW_SHARE) & (rows % AUTHOR_SIZE > 0)  # so every author has an old item
        recent, old = random.integers(self.start, self.end, items), self.start - random.integers(1, 300 * 86400, items)
        self.published = np.where(is_new, recent, old.clip(0))

        # Two of a user's niches share a topic, so that tastes carry beyond what the user has seen.
        niche_appeal = random.lognormal(0, 0.7, niches)
        self.user_niches = random.choice(niches, (users, 3), p=niche_appeal / niche_appeal.sum())
        kindred = self.user_niches[:, 0] + len(words.TOPICS) * random.integers(1, 3, users)
        self.user_niches[:, 1] = np.where(kindred < niches, kindred, self.user_niches[:, 0] % len(words.TOPICS))
        self.user_cities = random.integers(len(words.CITIES), size=users)
        self.user_authors = (self.user_niches[:, 0] * (NICHE_SIZE // AUTHOR_SIZE)).clip(max=authors - 1)
        self._activity = np.cumsum(random.lognormal(0, 0.8, users))

        appeal = random.lognormal(0, 1, items)
        fame = (appeal * niche_appeal[self.item_niches]) ** 2
        self._by_niche = _Pool(self.item_niches, self.published, appeal)
        self._by_author = _Pool(self.item_authors, self.published, appeal)
        self._by_city = _Pool(self.item_cities, self.published, fame)
        self._everything = _Pool(np.zeros(items), self.published, fame)

    def rows(self, events: int) -> pl.DataFrame:
        """The catalogue and the whole history, as log rows."""
        return pl.concat([self.catalogue(), *self.history(events)])

    def catalogue(self) -> pl.DataFrame:
        """An `item` row for each item, a `user` row for each user, and a `follow` row for every fourth."""
        random = np.random.default_rng([self._seed, 2])
        items = self._described(np.arange(len(self.item_ids)), random)
        users = _placed(self.user_cities, random).with_columns(user=self.user_ids, ts=self.start * SECOND)
        follows = users.select("user", "ts", author=_author_names(self.user_authors)).gather_every(4)
        kinds = {"item": items, "user": users, "follow": follows}
        return pl.concat(as_rows(rows.with_columns(type=pl.lit(kind))) for kind, rows in kinds.items())

    def history(self, events: int, exposures: float = 0.1) -> Iterator[pl.DataFrame]:
        """Exactly `events` log rows in time order, a million at a time. `exposures` is their share of pages shown."""
        random = np.random.default_rng([self._seed, 3])
        for done in range(0, events, EVENTS_AT_ONCE):
            count = min(EVENTS_AT_ONCE, events - done)
            begin, end = (self.start + (self.end - self.start) * mark / events for mark in (done, done + count))
            yield self._activity_between(begin, end, count, exposures, random)

    def traffic(self, events: int, exposures: float = 0.1, debuts: float = 0.002) -> list[dict[str, Any]]:
        """The next live events, with no `ts`. About `debuts` of them publish a new item, which then draws clicks."""
        random, listed = self._live, []
        rows = self._activity_between(self.end, self.end + 3600, events, exposures, random)
        for (kind, user, item, items), luck in zip(
            rows.select("type", "user", "item", "items").iter_rows(), random.random(events), strict=True
        ):
            if luck < debuts:
                listed.append(self._debut())
            elif kind == "exposure":
                listed.append({"type": kind, "user": user, "items": items})
            else:
                item = self._debuts[random.integers(len(self._debuts))] if self._debuts and luck > 0.97 else item
                listed.append({"type": kind, "user": user, "item": item})
        return listed

    def _debut(self) -> dict[str, Any]:
        self._debut_count += 1
        self._debuts.append(f"n{self._debut_count}")
        like = self._described(self._live.integers(len(self.item_ids), size=1), self._live).drop("ts", "published")
        fields = like.row(0, named=True)
        return {**fields, "type": "item", "item": self._debuts[-1], "title": f"{fields['title']} (revisited)"}

    def _described(self, items: np.ndarray, random: np.random.Generator) -> pl.DataFrame:
        topics = pl.Series(words.TOPICS).gather(self.item_topics[items])
        return _placed(self.item_cities[items], random).with_columns(
            item=self.item_ids.gather(items),
            ts=self.published[items] * SECOND,
            published=self.published[items].astype(np.float64),
            title=self.titles.gather(items),
            author=_author_names(self.item_authors[items]),
            features=pl.struct(minutes=pl.Series(random.integers(2, 40, len(items))), topic=topics),
        )

    def _activity_between(
        self, begin: float, end: float, count: int, exposures: float, random: np.random.Generator
    ) -> pl.DataFrame:
        pages = min(round(count * exposures), count)
        users, times, items = self._visits(begin, end, count - pages, random)
        kinds = pl.Series(list(ACTIONS)).gather(random.choice(len(ACTIONS), len(users), p=list(ACTIONS.values())))
        acted = pl.DataFrame({"ts": times, "type": kinds, "user": self.user_ids.gather(users)})
        viewers, moments = self._some_users(pages, random), random.uniform(begin, end, pages)
        shown = self._by_interest(viewers.repeat(PAGE), moments.astype(np.int64).repeat(PAGE), random, explore=0.6)
        exposed = pl.DataFrame({"ts": moments, "user": self.user_ids.gather(viewers)}).with_columns(
            type=pl.lit("exposure"), items=self.item_ids.gather(shown).reshape((pages, PAGE)).cast(SCHEMA["items"])
        )
        both = pl.concat([acted.with_columns(item=self.item_ids.gather(items)), exposed], how="diagonal").sort("ts")
        return as_rows(both.with_columns((pl.col("ts") * 1e6).cast(pl.Int64) * 1000))

    def _visits(self, begin: float, end: float, count: int, random: np.random.Generator) -> tuple[np.ndarray, ...]:
        """The user, time in seconds and item of each action."""
        opens = random.random(count) < 1 / VISIT_LENGTH
        opens[:1] = True
        visit, firsts = np.cumsum(opens) - 1, np.flatnonzero(opens)
        steps = np.arange(count) - firsts[visit]
        users, starts = self._some_users(len(firsts), random)[visit], random.uniform(begin, end, len(firsts))[visit]
        times = starts + (end - starts) * -np.expm1(-steps * 45 / (end - starts))  # 45 s a step, never past the end
        items, seconds = np.empty(count, np.int64), times.astype(np.int64)
        items[firsts] = self._by_interest(users[firsts], seconds[firsts], random)
        at, goes_on = firsts, np.append(~opens, False)
        while len(at := at[goes_on[at + 1]] + 1):
            items[at] = self._after(items[at - 1], users[at], seconds[at], random)
        return users, times, items

    def _some_users(self, count: int, random: np.random.Generator) -> np.ndarray:
        return self._activity.searchsorted(random.random(count) * self._activity[-1])

    def _by_interest(
        self, users: np.ndarray, now: np.ndarray, random: np.random.Generator, explore: float = 0.03
    ) -> np.ndarray:
        niches = self.user_niches[users, random.choice(3, len(users), p=(0.5, 0.3, 0.2))]
        niches = np.where(random.random(len(users)) < explore, random.choice(self.item_niches, len(users)), niches)
        items, luck = self._by_niche.draw(random, niches, now), random.random(len(users))
        local, loyal, curious = luck < 0.08, (luck >= 0.08) & (luck < 0.14), luck > 0.84
        drawn = np.full(len(users), -1)
        drawn[local] = self._by_city.draw(random, self.user_cities[users[local]], now[local])
        drawn[loyal] = self._by_author.draw(random, self.user_authors[users[loyal]], now[loyal])
        drawn[curious] = self._everything.draw(random, 0, now[curious], now[curious] - 86400)
        return np.where(drawn >= 0, drawn, items)

    def _after(self, last: np.ndarray, users: np.ndarray, now: np.ndarray, random: np.random.Generator) -> np.ndarray:
        items, luck = np.minimum(last + 1, len(self.item_ids) - 1), random.random(len(last))
        stays = (luck > 0.5) | (items % SERIES_LENGTH == 0) | (items == last) | (self.published[items] > now)
        items[stays] = self._by_niche.draw(random, self.item_niches[last[stays]], now[stays])
        wanders = luck > 0.85
        items[wanders] = self._by_interest(users[wanders], now[wanders], random)
        return items


def _titles(items: np.ndarray) -> pl.Series:
    volume, topic = np.divmod(items // NICHE_SIZE, len(words.TOPICS))
    series, part = np.divmod(items % NICHE_SIZE, SERIES_LENGTH)
    subjects = len(words.SUBJECTS[0])
    subject = pl.Series(np.ravel(words.SUBJECTS)).gather(topic * subjects + volume % subjects)
    opening = pl.Series(words.OPENINGS).gather((series + items // NICHE_SIZE * 3) % len(words.OPENINGS))
    return opening + " " + subject + _numbers(volume // subjects) + ", part " + pl.Series(part + 1).cast(pl.String)


def _author_names(authors: np.ndarray) -> pl.Series:
    serial, name = np.divmod(authors, len(words.HOUSES) * len(words.IMPRINTS))
    names = pl.Series([f"{house} {imprint}" for imprint in words.IMPRINTS for house in words.HOUSES])
    return names.gather(name) + _numbers(serial)


def _numbers(serials: np.ndarray) -> pl.Series:
    """Nothing for the first of a name, then " 2", " 3" and so on."""
    return (" " + pl.Series(serials + 1).cast(pl.String)).replace(" 1", "")


def _placed(cities: np.ndarray, random: np.random.Generator) -> pl.DataFrame:
    points = (np.array(list(words.CITIES.values()))[cities] + random.normal(0, 0.03, (len(cities), 2))).round(5)
    return pl.DataFrame(
        {"city": pl.Series(list(words.CITIES)).gather(cities), "lat": points[:, 0], "lon": points[:, 1]}
    )
