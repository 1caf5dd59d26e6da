"""The faults. Each takes a `Run`, and returns once the cause is gone; recovering is left to Fyke."""

import json
import os
import shutil
import signal
import time
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any, NamedTuple

import redis
from kafka import KafkaProducer

from fyke_core.bundle import MANIFEST
from fyke_core.shelf import POINTER
from fyke_stream import monitor
from fyke_stream.kafka.brokers import brokers_of, connection
from tests.cluster import eventually
from tests.faults.feeder import POISON, USUAL_WAYS
from tests.faults.installation import STORE_SECONDS
from tests.serving.server import children_of


class Fault(NamedTuple):
    cause: Any
    stops_recall: bool  # whether recalls may be refused meanwhile
    is_in_short_run: bool


FAULTS = {}


def fault(stops_recall=False, short=True):
    def register(cause):
        FAULTS[cause.__name__] = Fault(cause, stops_recall, short)
        return cause

    return register


@fault()
def stream_worker_killed(run):
    if len(run.site.workers) < 2:
        run.site.add_worker()
        run.catch_up()
    run.site.workers.pop(run.chance.randrange(2)).kill()
    killed = time.monotonic()
    run.catch_up(steps=10)  # enough to reach every partition
    run.report.handover_seconds.append(time.monotonic() - killed)


@fault()
def stream_workers_join_and_leave(run):
    run.site.add_worker()
    while len(run.site.workers) < 3 and not run.is_short:
        run.site.add_worker()
    run.catch_up()
    if len(run.site.workers) > 2 or not run.is_short:
        _terminate(run.site.workers.pop(0))


@fault()
def stream_worker_terminated(run):
    _terminate(run.site.workers.pop(0))
    if not run.site.workers:
        run.site.add_worker()


def _terminate(worker):
    worker.terminate()
    status, output = worker.outcome()
    assert status == 0, output[-3000:]


@fault(short=False)
def stream_worker_frozen_past_its_session(run):
    if len(run.site.workers) < 2:
        run.site.add_worker()
    frozen = run.site.workers[0]
    frozen.send_signal(signal.SIGSTOP)
    try:
        run.catch_up(steps=10)
    finally:
        frozen.send_signal(signal.SIGCONT)
    time.sleep(3)


@fault(short=False)
def compactor_killed(run):
    worker = run.site.workers[0]
    (compactor,) = children_of(worker.pid)
    os.kill(compactor, signal.SIGKILL)
    eventually(lambda: set(children_of(worker.pid)) - {compactor})


@fault(stops_recall=True)
def serving_workers_killed_and_terminated(run):
    server = run.site.server
    before = children_of(server.pid)
    for pid, number in zip(before, (signal.SIGKILL, signal.SIGTERM), strict=True):
        os.kill(pid, number)
    eventually(lambda: len(set(children_of(server.pid)) - set(before)) == len(before))


@fault()
def trainer_killed_mid_publish(run):
    _interrupt_training(run, signal.SIGKILL)


@fault(short=False)
def trainer_terminated_mid_publish(run):
    _interrupt_training(run, signal.SIGTERM)


def _interrupt_training(run, number):
    site, serving = run.site, run.site.shelf.current()
    for name in [MANIFEST] if run.is_short else [MANIFEST, POINTER]:
        status, output = site.start_trainer(number, name).outcome()
        assert status == -number, output
        assert site.shelf.current() == serving == run.recalls.model
    site.train()
    eventually(lambda: run.recalls.model == site.shelf.current())


@fault()
def bundle_truncated(run):
    _damage_bundle(run, lambda body: body[: run.chance.randrange(len(body))])


@fault()
def bundle_bit_flipped(run):
    def flipped(body):
        body[run.chance.randrange(len(body))] ^= 1 << run.chance.randrange(8)
        return body

    _damage_bundle(run, flipped)


def _damage_bundle(run, damage):
    site, serving = run.site, run.site.shelf.current()
    folder, version = Path(site.settings.data, "bundles"), site.shelf.new_version()
    copy = shutil.copytree(folder / serving, folder / version)
    victim = run.chance.choice(sorted(path for path in copy.rglob("*") if path.is_file()))
    victim.write_bytes(damage(bytearray(victim.read_bytes())))
    site.shelf.point_to(version)
    eventually(lambda: site.server.count(f"refused bundle {version}") >= 2 and site.workers_said(f"bundle {version}"))
    run.await_answers()
    assert run.recalls.model == serving
    site.shelf.point_to(serving)
    shutil.rmtree(copy)


@fault()
def kafka_restarted(run):
    run.site.kafka.restart()


@fault(short=False)
def kafka_killed(run):
    run.site.kafka.kill()
    run.site.kafka.start()


@fault(short=False)
def kafka_paused(run):
    with run.site.kafka.paused():
        time.sleep(12)  # past the workers' sessions


def _redis(run, *command):
    with redis.from_url(run.site.redis.url) as client:
        return client.execute_command(*command)


@fault(stops_recall=True)
def redis_restarted_whole(run):
    _redis(run, "CONFIG", "SET", "save", "3600 1")  # so that it saves as it stops
    run.site.redis.restart()


@fault(stops_recall=True)
def redis_restarted_from_an_old_snapshot(run):
    _redis(run, "SAVE")
    run.catch_up(steps=10)
    with run.site.workers_paused():  # serving has to notice by itself
        run.site.redis.kill()
        run.site.redis.start()
        time.sleep(1)


@fault(stops_recall=True)
def redis_restarted_empty(run):
    run.site.redis.kill()
    (run.site.redis.folder / "dump.rdb").unlink(missing_ok=True)
    run.site.redis.start()


@fault(stops_recall=True, short=False)
def redis_flushed_and_its_restorer_killed(run):
    site, notice = run.site, "restoring them"
    before = {worker: worker.count(notice) for worker in site.workers}
    _redis(run, "FLUSHALL")
    (restorer,) = eventually(lambda: [worker for worker in site.workers if worker.count(notice) > before[worker]])
    time.sleep(run.chance.random())
    site.workers.remove(restorer)
    restorer.kill()
    site.add_worker()


@fault(stops_recall=True, short=False)
def state_rebuilt_on_request(run):
    status, output = run.site.start("-m", "fyke", "rebuild").outcome()
    assert status == 0, output


@fault(stops_recall=True)
def redis_paused(run):
    with run.site.redis.paused():
        time.sleep(STORE_SECONDS + 0.5 if run.is_short else 12)


@fault()
def redis_out_of_memory(run):
    refusals = run.site.workers_said("maxmemory")
    _redis(run, "CONFIG", "SET", "maxmemory", 1)
    eventually(lambda: run.site.workers_said("maxmemory") > refusals + 2)
    run.await_answers()
    _redis(run, "CONFIG", "SET", "maxmemory", 0)


@fault()
def disk_full(run):
    site, notice = run.site, "can't be written"
    refusals, serving = site.workers_said(notice), site.shelf.current()
    with site.disk.full() as affect:
        for worker in site.workers:
            affect(worker)
        affect(trainer := site.start("-m", "fyke", "train", "--channels", "itemcf"))
        with run.feeder.held(), run.pages.held():  # the log is written when the topic goes quiet
            eventually(lambda: site.workers_said(notice) > refusals)
        run.catch_up()  # the state doesn't wait for the log
        status, output = trainer.outcome()
    assert (status, site.shelf.current()) == (1, serving), output
    assert "Traceback" not in output, output


@fault()
def poison_records_and_tombstones(run):
    run.feeder.ways, target = ["poisoned"], run.feeder.poisoned + 2 * len(POISON)
    eventually(lambda: run.feeder.poisoned >= target)
    run.feeder.ways = USUAL_WAYS
    run.catch_up()
    assert monitor.dead_letters(run.site.settings, 1)[0] >= run.feeder.poisoned


@fault()
def transaction_aborted(run):
    settings = run.site.settings
    with closing(KafkaProducer(**connection(settings), transactional_id="aborter")) as producer:
        producer.init_transactions()
        producer.begin_transaction()
        for partition in producer.partitions_for(settings.stream.events_topic):
            event = {"type": "click", "user": "aborter", "item": f"i{partition}"}
            producer.send(settings.stream.events_topic, json.dumps(event).encode(), partition=partition).get(30)
        time.sleep(0.5)
        producer.abort_transaction()


@fault()
def producers_unkeyed(run):
    run.feeder.ways = ["unkeyed"]
    run.catch_up(steps=10)
    run.feeder.ways = USUAL_WAYS


@fault()
def topic_given_more_partitions(run):
    topic = run.site.settings.stream.events_topic
    with brokers_of(run.site.settings) as brokers:
        brokers._admin.create_partitions({topic: len(brokers.extent([topic])[1]) + 2})
    with run.feeder.held():
        run.feeder.disconnect()
    run.catch_up(steps=10)


@fault()
def topic_recreated(run):
    """The new topic passes the old one's offsets before any worker looks, so Kafka finds nothing wrong with those."""
    site, topic = run.site, run.site.settings.stream.events_topic
    with brokers_of(site.settings) as brokers, run.pages.held(), ExitStack() as pause:
        with run.feeder.held():  # what a topic holds unread goes with it
            eventually(lambda: run.progress.applied == run.feeder.sent)
            site.cluster.drain()
            pause.enter_context(site.workers_paused())
            _, old_ends = brokers.extent([topic])
            brokers._admin.delete_topics([topic])
            eventually(lambda: topic not in brokers._admin.list_topics())
            brokers.create_missing([topic])
            run.feeder.disconnect()
        run.await_steps(5)
        with closing(KafkaProducer(**connection(site.settings))) as producer:
            for partition in producer.partitions_for(topic):
                for _ in range(old_ends[topic, partition]):
                    producer.send(topic, b"[]", partition=partition)
            producer.flush()
