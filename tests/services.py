"""A real Redis and Apache's own Kafka broker on loopback, for tests and benchmarks.

`python -m tests.services` runs both on their usual ports until it is interrupted.
"""

import base64
import fcntl
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
import uuid
from abc import ABC, abstractmethod
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import redis

KAFKA_VERSION = "4.4.0"
CACHE = Path(__file__).resolve().parents[1] / ".services"
SMALL_JVM = ("-Xmx384m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-Djava.net.preferIPv4Stack=true")

_POM = f"""<project><modelVersion>4.0.0</modelVersion>
<groupId>fyke</groupId><artifactId>broker</artifactId><version>0</version><dependencies>
<dependency><groupId>org.apache.kafka</groupId><artifactId>kafka_2.13</artifactId><version>{KAFKA_VERSION}</version>
</dependency>
<dependency><groupId>org.slf4j</groupId><artifactId>slf4j-simple</artifactId><version>1.7.36</version></dependency>
</dependencies></project>"""


class NotInstalled(Exception):
    """A program that a service needs can't be had on this machine."""


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def program(name):
    if path := shutil.which(name):
        return path
    raise NotInstalled(f"`{name}` is not on the PATH")


def kafka_jars():
    """The folder of the broker's jars, which Maven fetches on first use."""
    jars = CACHE / f"kafka-{KAFKA_VERSION}"
    CACHE.mkdir(exist_ok=True)
    with (CACHE / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not jars.exists():
            with tempfile.TemporaryDirectory(dir=CACHE) as draft:
                Path(draft, "pom.xml").write_text(_POM)
                command = [program("mvn"), "-q", "-B", "dependency:copy-dependencies", "-DoutputDirectory=jars"]
                fetched = subprocess.run(command, cwd=draft, capture_output=True, text=True)
                if fetched.returncode:
                    raise NotInstalled(f"Maven couldn't fetch Kafka {KAFKA_VERSION}: {fetched.stdout[-1000:]}")
                Path(draft, "jars").rename(jars)
    return jars


class Service(ABC):
    """A server with a folder of its own, which keeps its port and its data across restarts."""

    def __init__(self, port=None):
        self.port = port or free_port()
        self.folder = Path(tempfile.mkdtemp(prefix=f"fyke-{type(self).__name__.lower()}-"))
        self.process = None

    @abstractmethod
    def command(self): ...

    def is_ready(self):
        return is_listening(self.port)

    def start(self):
        if is_listening(self.port):
            raise RuntimeError(f"port {self.port} is in use")
        output = self.folder / "output"
        with output.open("w") as file:
            self.process = subprocess.Popen(
                self.command(), cwd=self.folder, stdin=subprocess.DEVNULL, stdout=file, stderr=file
            )
        deadline = time.monotonic() + 180
        while not self.is_ready():
            if self.process.poll() is not None or time.monotonic() > deadline:
                self.kill()
                raise RuntimeError(f"{type(self).__name__} didn't start:\n{output.read_text()[-3000:]}")
            time.sleep(0.05)

    def stop(self):
        """Shut down in good order."""
        self.process.terminate()
        self.process.wait()

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    def restart(self):
        self.stop()
        self.start()

    @contextmanager
    def paused(self):
        """Connections stay open, but nothing answers."""
        self.process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self.process.send_signal(signal.SIGCONT)

    def __enter__(self):
        try:
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.kill()
        shutil.rmtree(self.folder, ignore_errors=True)


class Redis(Service):
    """`arguments` go to redis-server. Nothing survives a restart without `"--appendonly", "yes"`."""

    def __init__(self, *arguments, port=None):
        super().__init__(port)
        self.arguments = arguments
        self.url = f"redis://127.0.0.1:{self.port}"

    def command(self):
        return [program("redis-server"), "--bind", "127.0.0.1", "--port", str(self.port), "--save", "", *self.arguments]

    def is_ready(self):
        return "Ready to accept connections" in (self.folder / "output").read_text()


class RedisCluster(ExitStack):
    """Three primaries with a third of the slots each, and `replicas` for each. `arguments` go to every redis-server."""

    def __init__(self, *arguments, replicas=0, failover_seconds=15):
        super().__init__()
        timeout = ("--cluster-node-timeout", str(int(failover_seconds * 1000)))
        self._arguments = ("--cluster-enabled", "yes", "--repl-diskless-sync-delay", "0", *timeout, *arguments)
        self._replicas, self.nodes = replicas, []

    def __enter__(self):
        with ExitStack() as stack:
            for _ in range(3 * (1 + self._replicas)):
                self.nodes.append(stack.enter_context(Redis(*self._arguments, "--cluster-port", str(free_port()))))
            addresses = [f"127.0.0.1:{node.port}" for node in self.nodes]
            self.url = "redis+cluster://" + ",".join(addresses[:2])
            self.manage("create", *addresses, "--cluster-replicas", self._replicas)
            self.await_health()
            self.push(stack.pop_all())
        return self

    def manage(self, *arguments):
        command = [program("redis-cli"), "--cluster", *map(str, arguments), "--cluster-yes"]
        subprocess.run(command, check=True, capture_output=True, timeout=120)

    def call(self, node, *command):
        with redis.from_url(node.url) as client:
            return client.execute_command(*command)

    def primary_of(self, key):
        asked = next(node for node in self.nodes if node.process.poll() is None)
        slot = self.call(asked, "CLUSTER", "KEYSLOT", key)
        ranges = self.call(asked, "CLUSTER", "SLOTS")
        (port,) = [primary[1] for first, last, primary, *_ in ranges if first <= slot <= last]
        return next(node for node in self.nodes if node.port == port)

    def await_health(self):
        """Until every node serves, and knows every replica to be in step."""

        def is_healthy(node):
            state, replication = self.call(node, "CLUSTER INFO"), self.call(node, "INFO", "replication")
            is_in_step = replication.get("master_link_status") == "up" or self._replicas == sum(
                value["state"] == "online" for value in replication.values() if isinstance(value, dict)
            )
            known = self.call(node, "CLUSTER", "NODES").count(b"slave")
            return state["cluster_state"] == "ok" and is_in_step and known == 3 * self._replicas

        deadline = time.monotonic() + 120
        while not all(map(is_healthy, self.nodes)):
            if time.monotonic() > deadline:
                raise RuntimeError("the Redis cluster didn't become healthy")
            time.sleep(0.1)


class Kafka(Service):
    """A one-node cluster. `listeners` maps further security protocols to ports; `properties` override the broker's."""

    def __init__(self, port=None, listeners=None, properties=None, jvm=SMALL_JVM):
        super().__init__(port)
        self.address, self.jvm = f"127.0.0.1:{self.port}", jvm
        ports = {"PLAINTEXT": self.port, "CONTROLLER": free_port(), **(listeners or {})}
        settings = {
            "process.roles": "broker,controller",
            "node.id": 1,
            "controller.quorum.voters": f"1@127.0.0.1:{ports['CONTROLLER']}",
            "controller.listener.names": "CONTROLLER",
            "listeners": ",".join(f"{name}://127.0.0.1:{port}" for name, port in ports.items()),
            "listener.security.protocol.map": ",".join(
                f"{name}:{'PLAINTEXT' if name == 'CONTROLLER' else name}" for name in ports
            ),
            "log.dirs": self.folder / "data",
            "auto.create.topics.enable": "false",
            "offsets.topic.replication.factor": 1,
            "offsets.topic.num.partitions": 1,
            "transaction.state.log.replication.factor": 1,
            "transaction.state.log.min.isr": 1,
            "transaction.state.log.num.partitions": 1,
            "group.initial.rebalance.delay.ms": 0,
            "log.cleaner.dedupe.buffer.size": 4 << 20,
            "log.index.size.max.bytes": 1 << 20,
            **(properties or {}),
        }
        (self.folder / "server.properties").write_text("".join(f"{key}={value}\n" for key, value in settings.items()))

    def _java(self, *arguments):
        return [program("java"), *self.jvm, "-cp", f"{kafka_jars()}/*", *arguments]

    def command(self):
        if not (self.folder / "data").exists():
            cluster = base64.urlsafe_b64encode(b"f" + uuid.uuid4().bytes[1:]).decode().rstrip("=")
            formatting = self._java("kafka.tools.StorageTool", "format", "-t", cluster, "-c", "server.properties")
            formatted = subprocess.run(formatting, cwd=self.folder, capture_output=True, text=True)
            if formatted.returncode:
                raise NotInstalled(f"Kafka, which needs Java 17 or later, doesn't run: {formatted.stderr[-1000:]}")
        return self._java("kafka.Kafka", "server.properties")

    def is_ready(self):
        return "Kafka Server started" in (self.folder / "output").read_text()


def main():
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with suppress(KeyboardInterrupt), Redis(port=6379) as store, Kafka(port=9092) as kafka:
            print(f"Ready for: --kafka {kafka.address} --redis {store.url}")
            print("Ctrl-C stops both and discards their data.", flush=True)
            signal.pause()
    except (NotInstalled, RuntimeError) as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
