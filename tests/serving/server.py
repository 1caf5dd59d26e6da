"""A real `fyke serve` process, for tests and benchmarks."""

import os
import re
import subprocess
import sys
import tempfile
import time

import httpx
from prometheus_client.parser import text_string_to_metric_families

from fyke import Client


class Server:
    """Starts `fyke serve --data DATA --port 0 FLAGS...` and returns once it listens. Use it in a `with` block.

    `env` adds variables, such as `FYKE_SERVE__API_KEY`; `prefix` goes before the command, such as `taskset -c 0`.
    """

    def __init__(self, data, *flags, env=None, train=False, prefix=(), python_flags=()):
        command = [*prefix, sys.executable, *python_flags, "-m", "fyke", "serve", "--data", data, "--port", 0, *flags]
        self._log = tempfile.TemporaryFile("a+")  # noqa: SIM115 (read after the process ends)
        self.process = subprocess.Popen(
            [*map(str, command), *(() if train else ("--no-train",))],
            stdout=subprocess.PIPE,
            stderr=self._log,
            env={**os.environ, **(env or {})},
            text=True,
        )
        found = re.search(r"(http://\S+)(?:.*gRPC on port (\d+))?", self.process.stdout.readline())
        if not found:
            self.stop()
            raise RuntimeError(f"fyke serve didn't start:\n{self.log()}")
        self.url = found[1]
        self.grpc_address = found[2] and f"127.0.0.1:{found[2]}"

    def client(self, api_key=None, **options):
        return Client(self.url, api_key, **{"timeout": 60, "retries": 0, **options})

    def log(self):
        self._log.seek(0)
        return self._log.read()

    def stop(self):
        self.process.terminate()
        try:
            self.process.wait(30)
        finally:
            self.process.kill()
            self.process.stdout.close()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()


def eventually(check, seconds=60):
    """The first true value that `check` gives."""
    deadline = time.monotonic() + seconds
    while not (value := check()):
        assert time.monotonic() < deadline, f"still false after {seconds} s"
        time.sleep(0.02)
    return value


def metrics_of(server, api_key=None):
    """A function from a sample's name and some of its labels to the sum of the samples that match."""
    text = httpx.get(f"{server.url}/metrics", headers={"x-api-key": api_key or ""}).raise_for_status().text
    samples = [sample for family in text_string_to_metric_families(text) for sample in family.samples]
    return lambda name, **labels: sum(s.value for s in samples if s.name == name and labels.items() <= s.labels.items())


def children_of(pid):
    return [int(child) for child in subprocess.getoutput(f"pgrep -P {pid}").split()]


def is_running(pid):
    return subprocess.getoutput(f"ps -o stat= -p {pid}").strip()[:1] not in ("", "Z")


def ids(result):
    return [item.id for item in result.items]
