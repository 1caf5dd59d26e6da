"""Steady events, recalls and bundle swaps. It needs Linux, and exits with status 1 on a failure or growing memory."""

import argparse
import random
import re
import shutil
import signal
import statistics
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import redis

import fyke
from tests.cluster import eventually
from tests.faults.feed import description, ordinary_event
from tests.faults.installation import Installation
from tests.faults.looping import Loop
from tests.faults.traffic import Pages, Traffic
from tests.serving.server import children_of

USERS, ITEMS, FIRST_EVENTS = 5000, 5000, 100_000
ROUNDS = 40  # each ends with a swap
ROUNDS_PER_TRAINING = 5
ALLOWED_GROWTH = 1.1  # from the second quarter of the run to the last


class Events(Loop):
    pause = 0.1

    def __init__(self, url, seed):
        self._client, self._chance, self.outcomes = (
            fyke.Client(url, retries=0, timeout=60),
            random.Random(seed),
            Counter(),
        )

    def step(self, size=50):
        try:
            sent = self._client.ingest(ordinary_event(self._chance, USERS, ITEMS) for _ in range(size))
            self.outcomes["events"] += sent
        except fyke.Unavailable:
            self.outcomes["refused"] += 1

    def prime(self):
        self._client.ingest(description(f"i{number}", number) for number in range(ITEMS))
        for _ in range(FIRST_EVENTS // 5000):
            self.step(5000)


class Visits(Traffic):
    def step(self):
        self._items(f"u{self._chance.randrange(USERS)}", 100)


def megabytes(site):
    """Each process's resident memory, and what Redis has allocated."""
    (worker,) = site.workers
    pids = {"serving": site.server.pid, "stream": worker.pid, "compactor": children_of(worker.pid)[0]}
    statuses = {name: Path(f"/proc/{pid}/status").read_text() for name, pid in pids.items()}
    sizes = {name: int(re.search(r"VmRSS:\s*(\d+)", status)[1]) / 1024 for name, status in statuses.items()}
    with redis.from_url(site.redis.url) as client:
        return sizes | {"redis": client.info("memory")["used_memory"] / 2**20}


def swap(site, round_, visits):
    """To a new bundle, or else to the next of those on the shelf. Returns once an answer has come from it."""
    versions = site.shelf.versions()
    if len(versions) < 2 or round_ % ROUNDS_PER_TRAINING == 0:
        site.train()
    else:
        site.shelf.point_to(versions[(versions.index(site.shelf.current()) + 1) % len(versions)])
    eventually(lambda: visits.model == site.shelf.current())


def soak(folder, minutes, seed):
    """Returns the problems."""
    samples = []
    with Installation(folder, ["itemcf", "two_tower"], serving_workers=1) as site:
        events = Events(site.url, seed)
        events.prime()
        site.cluster.drain()
        site.train()
        print("minute  serving MB  stream MB  compactor MB  Redis MB    events   answers  failed")
        with events, Visits(site.url, seed) as visits, Pages(site.url, seed) as pages:
            started = time.monotonic()
            for round_ in range(1, ROUNDS + 1):
                swap(site, round_, visits)
                time.sleep(max(started + round_ * minutes * 60 / ROUNDS - time.monotonic(), 0))
                site.check_alive()
                samples.append(megabytes(site))
                counts = events.outcomes + visits.outcomes + pages.outcomes
                numbers = (time.monotonic() - started) / 60, *samples[-1].values()
                row = "{:6.1f} {:11.0f} {:10.0f} {:13.0f} {:9.0f} {:9,} {:9,} {:7,}"
                print(row.format(*numbers, counts["events"], counts["answered"], counts["refused"]), flush=True)
    failed = (events.outcomes + visits.outcomes + pages.outcomes)["refused"]
    problems = pages.wrong + ([f"{failed:,} requests failed: {visits.refusal or pages.refusal}"] if failed else [])
    for name in ("serving", "stream", "compactor"):  # Redis holds the users' growing histories
        sizes = [sample[name] for sample in samples]
        early, late = statistics.median(sizes[ROUNDS // 4 : ROUNDS // 2]), statistics.median(sizes[-ROUNDS // 4 :])
        print(f"{name}: {early:.0f} MB in the second quarter, {late:.0f} MB in the last")
        if late > ALLOWED_GROWTH * early:
            problems.append(f"the memory of {name} grew by {late / early - 1:.0%}")
    return problems


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.faults.soak", description=__doc__)
    parser.add_argument("--minutes", type=float, default=20)
    parser.add_argument("--seed", type=int, default=1)
    options, folder = parser.parse_args(), Path(tempfile.mkdtemp(prefix="fyke-soak-"))
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    print(f"If it fails, the processes' output stays in {folder}.")
    if problems := soak(folder, options.minutes, options.seed):
        sys.exit("\n".join(problems))
    shutil.rmtree(folder)


if __name__ == "__main__":
    main()
