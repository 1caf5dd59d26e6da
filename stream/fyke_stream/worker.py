"""The stream worker: two Faust agents, each in its own consumer group. One applies events, the other archives them."""

import asyncio
import gc
import logging
import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from contextlib import closing
from functools import partial
from typing import Any, Literal

import faust
import uvloop
from faust.app.base import BootStrategy
from prometheus_client import start_http_server

from fyke_core import events as schema
from fyke_core.errors import BadInput, FykeError, Unavailable
from fyke_core.follower import Follower
from fyke_core.log import Log
from fyke_core.messages import configure_logging
from fyke_core.settings import Settings
from fyke_core.shelf import Shelf
from fyke_core.stores.sqlite import SqliteStore
from fyke_stream.apply import Applier
from fyke_stream.compactor import Compactor
from fyke_stream.kafka import metrics
from fyke_stream.kafka.archiver import Archiver
from fyke_stream.kafka.brokers import Identities, brokers_of, by_identity
from fyke_stream.kafka.dead_letters import DeadLetterWriter
from fyke_stream.kafka.decoding import Decoder
from fyke_stream.kafka.driver import FetchConsumer
from fyke_stream.kafka.ledger import Ledger
from fyke_stream.kafka.sink import UNREAD, Fetch, Sink
from fyke_stream.kafka.state import StateSink
from fyke_stream.learning import learner_for
from fyke_stream.rebuild import restore_if_lost

logger = logging.getLogger("fyke.stream")
REDIS_SECONDS = 5
STOP_SECONDS = 15
LONGEST_PAUSE = 2.0  # seconds between retries
TOPIC_CHECK_SECONDS = 2


class _ConsumerOnly(BootStrategy):
    enable_kafka_producer = enable_web = False


class SinkApp(faust.App):
    """A Faust app whose one agent feeds a sink from every topic of events."""

    BootStrategy = _ConsumerOnly

    def __init__(
        self, settings: Settings, role: Literal["state", "archive"], sink: Sink, identities: Identities
    ) -> None:
        super().__init__(
            settings.stream.group_id(role),
            value_serializer="raw",
            broker_commit_interval=0.5,
            topic_disable_leader=True,
            topic_allow_declare=False,
            web_enabled=False,
        )
        self.settings, self.role, self.sink, self.identities = settings, role, sink, identities
        self.agent(self.topic(*settings.stream.sources), name=role, concurrency=1)(self._feed)

    async def _feed(self, stream: Any) -> None:
        async for event in stream.noack().events():
            try:
                await self._take(event.message.value)
            except Exception as error:
                await self.crash(error)  # ends the process, where Faust would restart the agent
            event.ack()

    async def _take(self, fetch: Fetch) -> None:
        """Retries in place, and gives up only to let a rebalance or a shutdown go ahead."""
        metrics.LAG.labels(self.role).set(fetch.lag)
        pause = 0.05
        while fetch.durable is None and self.flow_control.is_active():
            try:
                fetch.durable = await self.sink.take(fetch)
                metrics.RECORDS.labels(self.role).inc(len(fetch.records))
            except Unavailable as error:
                logger.warning("%s; trying again", error)
                metrics.RETRIES.labels(self.role).inc()
                await asyncio.sleep(pause := min(2 * pause, LONGEST_PAUSE))

    def _new_consumer(self) -> FetchConsumer:
        revoked, assigned = self._on_partitions_revoked, self._on_partitions_assigned
        return FetchConsumer(self.transport, self.topics.on_message, revoked, assigned, beacon=self.beacon)

    async def on_first_start(self) -> None:
        """Faust would make folders for tables here, and there are none."""


def run(settings: Settings) -> None:
    """Work until SIGTERM or SIGINT. Raises a FykeError if Kafka or Redis can't be used at the start."""
    os.environ.setdefault("OMP_NUM_THREADS", "1")  # for torch: a worker is one core's worth, and batches are small
    sys.setswitchinterval(0.0005)  # a batch gives up the GIL many times, and would wait 5 ms for each behind a chore
    decoder, ledger = Decoder(settings), Ledger(settings, REDIS_SECONDS)
    ledger.refuse_eviction()
    with brokers_of(settings) as brokers:
        skipped, identities = brokers.prepare(), brokers.identities(settings.stream.sources)
    skipped = by_identity(skipped, identities)
    ledger.note(dict.fromkeys(skipped, UNREAD), skipped)
    _serve_metrics(settings.stream.metrics_port)
    configure_logging([settings.stream.security.password])  # only now, so that a failure above is one message
    logging.getLogger("mode.timers").setLevel(logging.ERROR)  # they complain of every batch that delays them

    applier = Applier(ledger.store, settings)
    learners = Follower(Shelf(settings.data), partial(learner_for, settings=settings))

    def follow_bundles() -> None:
        applier.learner = learners.refresh()

    def follow_topics() -> None:
        with brokers_of(settings) as brokers:
            while True:
                identities.update(brokers.identities(settings.stream.sources))
                time.sleep(TOPIC_CHECK_SECONDS)

    compactor = Compactor(settings)
    compactor.keep_running()
    follow_bundles()
    _warm_up(settings, applier)
    _repeat(follow_bundles, seconds=1)
    _repeat(follow_topics, TOPIC_CHECK_SECONDS)
    _repeat(lambda: metrics.RESTORES.inc(restore_if_lost(settings, ledger)), seconds=1)
    _repeat(compactor.keep_running, seconds=10)
    with closing(DeadLetterWriter(settings)) as letters:
        state, archiver = StateSink(applier, decoder, letters, ledger), Archiver(Log(settings.data), decoder)
        uvloop.run(_work(settings, state, archiver, identities))


def _serve_metrics(port: int | None) -> None:
    if port is not None:
        try:
            start_http_server(port, "127.0.0.1")
        except OSError as error:
            raise BadInput(f"can't serve metrics on port {port}: {error.strerror}") from None


def _warm_up(settings: Settings, applier: Applier) -> None:
    """Load, or compile, the kernels before any partition waits on them."""
    events = schema.parse([{"type": "click", "user": "u", "item": item, "ts": 1} for item in "ab"], settings.actions)
    with closing(SqliteStore(None)) as scratch:
        rehearsal = Applier(scratch, settings)
        rehearsal.learner = applier.learner
        rehearsal.apply(events)
    gc.freeze()  # or each full collection walks all of torch and Numba


def _repeat(chore: Callable[[], object], seconds: float) -> None:
    def loop() -> None:
        while True:
            time.sleep(seconds)
            try:
                chore()
            except Exception as error:
                logger.warning("%s", error, exc_info=not isinstance(error, FykeError))
                time.sleep(LONGEST_PAUSE)

    threading.Thread(target=loop, daemon=True).start()


async def _work(settings: Settings, state: Sink, archiver: Sink, identities: Identities) -> None:
    apps = [SinkApp(settings, "state", state, identities), SinkApp(settings, "archive", archiver, identities)]
    stopping = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stopping.set)

    async def start() -> None:
        await asyncio.gather(*(app.start() for app in apps))
        logger.info("reading %s", ", ".join(settings.stream.sources))

    starting = asyncio.create_task(start())
    while not (stopping.is_set() or any(app.crashed for app in apps) or (starting.done() and starting.exception())):
        await asyncio.sleep(0.1)
    failure = next((app.crash_reason for app in apps if app.crashed), starting.done() and starting.exception())
    if not failure:
        stops = [asyncio.create_task(app.stop()) for app in apps]
        if not (await asyncio.wait(stops, timeout=STOP_SECONDS))[1]:
            logger.info("stopped")
            return
        failure = Unavailable("Kafka didn't answer in time")
    logger.error("stopping; what wasn't committed will be read again: %r", failure, exc_info=failure)
    os._exit(1)  # Faust's threads would keep the process alive
