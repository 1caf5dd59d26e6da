"""Redis's memory a user, and the exposure filter's bytes an exposure: `python -m benchmarks.memory [USERS]`.

Each generated user makes 25 visits at random times in 30 days, and each visit has 20 exposures and 2 clicks, all of
different items. They are applied ten days at a time, so that records grow and are rewritten. Every user has an online
embedding of the default size, but no tower is run to fill it. The change feed is left out: it is trimmed, and its
snapshot grows with items, not users. A million users take 3 GB of memory and some minutes.
"""

import sys
from contextlib import closing

import numpy as np
import redis

from fyke.cli.tables import print_table
from fyke_core.ids import keys_of, user_digest
from fyke_core.settings import Settings
from fyke_core.state import bloom
from fyke_core.state.record import Record, words_of
from fyke_core.state.transition import ACTION, EXPOSURE, Activity
from fyke_core.stores import open_store
from fyke_core.stores.base import Store
from fyke_core.times import DAY, SECOND
from fyke_stream.apply import Applier
from fyke_stream.batch import Batch
from fyke_stream.learning import Clicks, Learned
from tests.services import Redis

USER_TARGET, EXPOSURE_TARGET = 3000, 4  # bytes
START, DAYS, ROUNDS = 1_800_000_000 * SECOND, 30, 3
VISITS, EXPOSURES, CLICKS = 25, 20, 2  # the last two, a visit
HEAVY_EXPOSURES, HEAVY_USERS = (2_000, 10_000, 100_000), 5
USERS_AT_ONCE = 500
ITEMS = [f"i{item}" for item in range(1 << 17)]
ITEM_KEYS = keys_of(ITEMS)


class Unchanging:
    """A learner that has embeddings stored, and leaves them as they are."""

    stamp, dimensions = 1, Settings().channels.two_tower.dimensions

    def step(self, clicks: Clicks) -> Learned:
        return Learned(clicks.embeddings, clicks.keys[:0], clicks.embeddings[:0])


def apply_round(store: Store, users: range, visits: int, round_: int) -> None:
    """Apply the visits of these users that fall in one stretch of the days."""
    begin, end = (START + DAYS * DAY * part // ROUNDS for part in (round_, round_ + 1))
    applier = Applier(store, Settings(), lambda: end / SECOND)
    applier.learner, applier.writes_feed = Unchanging(), False
    steps = np.arange(EXPOSURES + CLICKS)
    kinds = np.where(steps < EXPOSURES, EXPOSURE, ACTION).astype(np.int32)
    marks = np.where(steps < EXPOSURES, 0, applier.actions.marks["click"]).astype(np.int32)
    for first in range(0, len(users), USERS_AT_ONCE):
        some = users[first : first + USERS_AT_ONCE]
        random = np.random.default_rng(some.start)  # the same in every round
        times = np.sort(random.integers(START, START + DAYS * DAY, (len(some), visits)))
        offsets = random.integers(len(ITEMS), size=len(some))
        user, visit = np.nonzero((begin <= times) & (times < end))
        named = (((offsets[user] + visit * len(steps))[:, None] + steps) % len(ITEMS)).ravel()
        rows = Activity(
            user.astype(np.int32).repeat(len(steps)),
            np.tile(kinds, len(user)),
            ITEM_KEYS[named],
            (times[user, visit][:, None] + steps).ravel(),
            np.tile(marks, len(user)),
        )
        applier.apply_batch(Batch(digests_of(some), rows, ITEMS, named, backfill=True))


def digests_of(users: range) -> list[bytes]:
    return [user_digest(f"u{user}") for user in users]


def loaded(store: Store, users: range, visits: int) -> list[Record]:
    """Apply all the users' visits. Returns a sample of their records, having checked that they hold them."""
    for round_ in range(ROUNDS):
        apply_round(store, users, visits, round_)
    sample = store.read(digests_of(users[:: len(users) // 2000 + 1])).records
    records = [Record(words_of(record)) for record in sample]
    for record in records:
        assert len(record.keys) + len(record.barred) >= 0.999 * visits * CLICKS
        assert bloom.fill(record.exposures)[1] >= 0.99 * visits * EXPOSURES
        assert record.embedding(Unchanging.stamp, Unchanging.dimensions) is not None
    return records


def main() -> None:
    users, table = int(sys.argv[1]) if sys.argv[1:] else 1_000_000, []

    def report(what: str, size: float, target: int | None = None) -> None:
        table.append((what, f"{size:,.2f}", f"{target:,}: {'met' if size <= target else 'missed'}" if target else ""))

    with Redis() as server, redis.from_url(server.url) as client:
        with closing(open_store(Settings(redis=server.url), timeout=600)) as store:
            before = client.info("memory")
            records = loaded(store, range(users), VISITS)
        after = client.info("memory")
        assert client.dbsize() == users
        report("a user: the record", float(np.mean([len(record.encode()) for record in records])))
        report("a user: Redis's used_memory", (after["used_memory"] - before["used_memory"]) / users, USER_TARGET)
        report("a user: Redis's resident memory", (after["used_memory_rss"] - before["used_memory_rss"]) / users)
        for exposures in HEAVY_EXPOSURES:
            with closing(open_store(Settings(redis=server.url, redis_prefix=str(exposures)), timeout=600)) as store:
                records = loaded(store, range(HEAVY_USERS), exposures // EXPOSURES)
            largest = max(record.exposures.nbytes for record in records)
            report(f"an exposure, of {exposures:,}: the largest filter", largest / exposures, EXPOSURE_TARGET)
        print(f"{users:,} generated users, on Redis {client.info()['redis_version']} with {after['mem_allocator']}")
    print_table(("what", "bytes", "target"), table)


if __name__ == "__main__":
    main()
