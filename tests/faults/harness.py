"""Feeds an installation through one fault after another while recall traffic runs, then compares with a clean run."""

import random
import time
from contextlib import ExitStack
from dataclasses import dataclass, field

import fyke
from tests.cluster import eventually
from tests.faults.faults import FAULTS
from tests.faults.feed import Feed
from tests.faults.feeder import Feeder, Progress
from tests.faults.installation import Installation
from tests.faults.outcome import differences, lost_pages, outcome_of
from tests.faults.traffic import Pages, Recalls

STREAK = 20  # answers in a row that show that serving is back


@dataclass
class Report:
    problems: list[str] = field(default_factory=list)
    handover_seconds: list[float] = field(default_factory=list)  # from a kill until all partitions are caught up


class Run(ExitStack):
    """What a fault can reach."""

    def __init__(self, site, feed, seed, is_short):
        super().__init__()
        self.site, self.chance, self.is_short, self.report = site, random.Random(seed), is_short, Report()
        self.feeder = self.enter_context(Feeder(site, feed.events, seed))
        self.progress = self.enter_context(Progress(site, self.feeder))
        self.recalls = self.enter_context(Recalls(site.url, seed, feed, self.progress))
        self.pages = self.enter_context(Pages(site.url, seed))

    def wait(self, condition):
        def holds():
            self.site.check_alive()
            for loop in (self.feeder, self.progress, self.recalls, self.pages):
                loop.check()
            return condition()

        eventually(holds)

    def await_steps(self, steps):
        for _ in range(steps):
            sent = self.feeder.sent
            self.wait(lambda: self.feeder.sent > sent or sent == self.feeder.limit)  # noqa: B023

    def catch_up(self, steps=1):
        """Wait until some more events are sent, and all until then are applied."""
        self.await_steps(steps)
        sent = self.feeder.sent
        self.wait(lambda: self.progress.applied >= sent)

    def await_answers(self):
        answered = self.recalls.outcomes["answered"]
        self.wait(lambda: min(self.recalls.streak, self.recalls.outcomes["answered"] - answered) >= STREAK)

    def send_the_rest(self):
        usual, self.feeder.share = self.feeder.share, 1
        self.wait(lambda: self.feeder.sent == self.feeder.limit)
        self.feeder.share = usual

    def suffer(self, name):
        """Returns the fault's row in the table, and any problems."""
        known, before, started = len(self.report.problems), self.recalls.outcomes.copy(), time.monotonic()
        FAULTS[name].cause(self)
        ended, pages = time.monotonic(), self.pages.outcomes["answered"]
        self.catch_up()
        self.await_answers()
        self.wait(lambda: self.pages.outcomes["answered"] > pages)
        recovered, outcomes = time.monotonic(), self.recalls.outcomes - before
        if outcomes["refused"] and not FAULTS[name].stops_recall:
            self.report.problems.append(f"{name}: {outcomes['refused']} recalls refused: {self.recalls.refusal}")
        for traffic in (self.recalls, self.pages):
            if wrong := [traffic.wrong.pop(0) for _ in range(len(traffic.wrong))]:
                self.report.problems.append(f"{name}: {len(wrong)} wrong answers; {wrong[0]}")
        seconds = f"{ended - started:>7.1f} {recovered - ended:>9.1f}"
        row = f"{name:<40} {seconds} {outcomes['answered']:>9,} {outcomes['refused']:>8,}"
        return "\n".join([row, *self.report.problems[known:]])


def run_faults(folder, seed, events, is_short, channels=("itemcf",), names=(), say=print):
    """Each fault comes once, in an order that the seed picks, unless `names` lists them."""
    if not names:
        names = [name for name, fault in FAULTS.items() if fault.is_in_short_run or not is_short]
        random.Random(seed).shuffle(names)
    feed = Feed(seed, events)
    limits = [len(feed.events) * part // (len(names) + 1) for part in range(1, len(names) + 2)]
    with Installation(folder, channels, serving_workers=2) as site:
        with Run(site, feed, seed, is_short) as run:
            say(f"Seed {seed}: {len(feed.events):,} generated events; the full disk is {site.disk.kind}.")
            run.feeder.limit = limits[0]
            run.send_the_rest()
            with run.pages.held():
                site.cluster.drain()
            site.train()
            run.wait(lambda: run.recalls.model)
            say(f"{'fault':<40} {'seconds':>7} {'recovery':>9} {'answered':>9} {'refused':>8}")
            for name, limit in zip(names, limits[1:], strict=True):
                run.feeder.limit = limit
                say(run.suffer(name))
                run.send_the_rest()
        site.cluster.drain()
        with fyke.Engine(settings=site.settings) as engine:
            found = outcome_of(engine, feed)
            run.report.problems += lost_pages(engine, run.pages.shown)
    run.report.problems += differences(found, clean_outcome(folder / "clean", feed))
    return run.report


def clean_outcome(folder, feed):
    """Each event once and in order, in embedded mode."""
    with fyke.Engine(folder) as engine:
        for start in range(0, len(feed.events), 10_000):
            engine.ingest(feed.events[start : start + 10_000])
        engine.intake.tidy()
        return outcome_of(engine, feed)
