"""A whole installation on servers of its own: Kafka, Redis, stream workers and a serving host."""

import os
import signal
import subprocess
import sys
import threading
from contextlib import ExitStack, contextmanager

import httpx

from fyke_core.shelf import Shelf
from tests.cluster import PATIENCE, Cluster, eventually
from tests.faults.disk import Disk
from tests.services import Kafka, Redis, free_port

STORE_SECONDS = 2  # a busy test machine must not pass for a dead Redis
SETTINGS = f"""
[serve]
store_seconds = {STORE_SECONDS}
reload_seconds = 0.2
[train]
learn_blend = false
channels = CHANNELS
[channels.two_tower]
epochs = 1
"""

# As `fyke train --every` does, it keeps the towers that it has. Given a signal and a file's name, it sends itself
# the signal just before it puts that file in place.
_TRAINER = """
import os, sys
from fyke.training import train
from fyke_core.settings import load_settings

def watch(event, arguments):
    if event == "os.rename" and os.path.basename(arguments[1]) == sys.argv[2]:
        os.kill(os.getpid(), int(sys.argv[1]))

sys.addaudithook(watch)
print(train(load_settings(), reuse=["two_tower"]).message)
"""


class Process(subprocess.Popen):
    """Its output is gathered through a pipe, which no full disk affects."""

    def __init__(self, folder, *arguments):
        variables = os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        super().__init__([sys.executable, *map(str, arguments)], cwd=folder, env=variables, **pipes)
        self.lines = []
        self._reading = threading.Thread(target=lambda: [self.lines.append(line) for line in self.stdout], daemon=True)
        self._reading.start()

    def count(self, text):
        return sum(text in line for line in self.lines)

    def outcome(self):
        """Its exit status and output, once it has ended."""
        self.wait(PATIENCE)
        self._reading.join(5)
        return self.returncode, "".join(self.lines)


class Installation(ExitStack):
    """At the end, each process's output is left in `folder`."""

    def __init__(self, folder, channels, serving_workers):
        super().__init__()
        self.folder, self._channels, self._serving_workers = folder, channels, serving_workers
        self.workers, self._processes = [], []

    def __enter__(self):
        with ExitStack() as stack:
            self.kafka, self.redis = stack.enter_context(Kafka()), stack.enter_context(Redis())
            self.disk = stack.enter_context(Disk(self.folder / "data"))
            toml = SETTINGS.replace("CHANNELS", str(list(self._channels)))
            self.cluster = stack.enter_context(Cluster(self.folder, self.kafka.address, self.redis.url, toml))
            self.settings, self.shelf = self.cluster.settings, Shelf(self.cluster.settings.data)
            stack.callback(self._end_processes)
            port = free_port()
            self.url = f"http://127.0.0.1:{port}"
            self.server = self.start("-m", "fyke", "serve", "--port", port, "--workers", self._serving_workers)
            self._http = stack.enter_context(httpx.Client())
            self.add_worker()
            eventually(self.is_ready)
            self.push(stack.pop_all())
        return self

    def _end_processes(self):
        self.server.terminate()  # so that its workers end first
        for number, process in enumerate(self._processes):
            if process is not self.server:
                process.kill()
            (self.folder / f"output-{number}").write_text(process.outcome()[1])

    def start(self, *arguments):
        self._processes.append(Process(self.folder, *arguments))
        return self._processes[-1]

    def add_worker(self):
        self.workers.append(worker := self.start("-m", "fyke", "stream"))
        eventually(lambda: worker.poll() is not None or worker.count('"reading '))
        self.check_alive()

    def check_alive(self):
        for process in (self.server, *self.workers):
            assert process.poll() is None, "".join(process.lines[-20:])

    def start_trainer(self, signal_number=0, before=""):
        return self.start("-c", _TRAINER, int(signal_number), before)

    def train(self):
        status, output = self.start_trainer().outcome()
        assert status == 0, output
        assert self.shelf.current() in output

    def is_ready(self):
        self.check_alive()
        try:
            return self._http.get(f"{self.url}/readyz").is_success
        except httpx.TransportError:
            return False

    def workers_said(self, text):
        return sum(worker.count(text) for worker in self.workers)

    @contextmanager
    def workers_paused(self):
        for worker in self.workers:
            worker.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            for worker in self.workers:
                worker.send_signal(signal.SIGCONT)
