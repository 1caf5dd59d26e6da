"""One Fyke installation on real servers, for tests and benchmarks: its settings, its processes, and ways to wait."""

import os
import subprocess
import sys
import time
import uuid
from contextlib import ExitStack
from functools import cached_property

from kafka import KafkaProducer

import fyke
from fyke_core.settings import load_settings
from fyke_stream import monitor
from fyke_stream.kafka.brokers import brokers_of, connection
from tests.serving import server

PATIENCE = 240  # seconds; a first run compiles the kernels


def eventually(condition):
    """The condition's first true value."""
    return server.eventually(condition, PATIENCE)


class Cluster(ExitStack):
    """Has prefixes of its own, so that many can share the servers. `toml` goes at the end of the `[stream]` table."""

    def __init__(self, folder, kafka, redis, toml="", partitions=4):
        super().__init__()
        self.folder, self.name, self.processes = folder, f"t{uuid.uuid4().hex[:8]}", []
        self.config, self.topic = folder / "fyke.toml", f"{self.name}.events"
        self._head = (
            f'data = "{folder / "data"}"\nkafka = "{kafka}"\nredis = "{redis}"\nredis_prefix = "{self.name}"\n'
            f'[stream]\ntopic_prefix = "{self.name}"\npartitions = {partitions}\n'
        )
        self.configure(toml)

    def configure(self, toml):
        """`NAME` stands for the installation's prefix."""
        self.folder.mkdir(exist_ok=True)
        self.config.write_text(self._head + toml.replace("NAME", self.name))
        self.settings = load_settings(self.config)

    @cached_property
    def engine(self):
        return self.enter_context(fyke.Engine(settings=self.settings))

    @cached_property
    def producer(self):
        return self.enter_context(fyke.Producer(settings=self.settings))

    def plain_producer(self, **options):
        """A producer that knows nothing of Fyke."""
        with brokers_of(self.settings) as brokers:
            brokers.create_missing(self.settings.stream.sources)
        producer = KafkaProducer(**connection(self.settings), **options)
        self.callback(producer.close)
        return producer

    def send(self, events):
        self.producer.send(events)
        self.producer.flush()

    def start(self, *arguments):
        """A Python process in the installation's folder. It is killed at the end, and its output shown on failure."""
        output = self.folder / f"output-{len(self.processes)}"
        paths = os.pathsep.join(map(os.path.abspath, sys.path))
        with output.open("w") as file:
            command, variables = [sys.executable, *arguments], os.environ | {"PYTHONPATH": paths}
            process = subprocess.Popen(command, cwd=self.folder, env=variables, stdout=file, stderr=file)
        process.output = output.read_text
        self.processes.append(process)

        @self.push
        def end(failure, *_):
            process.kill()
            process.wait()
            if failure or "PYTEST_VERSION" in os.environ:
                print(process.output(), end="", file=sys.stderr)

        return process

    def run(self, *arguments):
        """A `fyke` command's exit status and output."""
        process = self.start("-m", "fyke", *arguments)
        return process.wait(PATIENCE), process.output()

    def start_worker(self, *flags):
        worker = self.start("-m", "fyke", "stream", *flags)
        eventually(lambda: worker.poll() is not None or "reading" in worker.output())
        assert worker.poll() is None
        return worker

    def start_server(self):
        return self.enter_context(server.Server(self.settings.data, "--config", self.config))

    def drain(self):
        """Wait until all that Kafka holds is in Redis and in the log."""
        eventually(lambda: not any(monitor.consumer_lag(self.settings).values()) or time.sleep(0.2))

    def history(self, user):
        return [entry.item for entry in self.engine.user(user).history]
