"""The way to Redis: one server, or the nodes of a cluster.

redis-py's own cluster client is no use here. It needs a live cluster to be constructed, its pipelines send commands
again after a failure, and it has no way to follow a write with WAIT on the same connection.
"""

import itertools
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, NamedTuple, Protocol
from urllib.parse import urlsplit

import redis
from redis.backoff import NoBackoff
from redis.connection import parse_url
from redis.crc import REDIS_CLUSTER_HASH_SLOTS, key_slot
from redis.exceptions import AskError, ClusterCrossSlotError, MovedError, TryAgainError
from redis.retry import Retry

from fyke_core.errors import BadInput, Unavailable

CLUSTER_SCHEME = "+cluster://"
SHARDS = 64  # of a cluster's keys, and so the most primaries that can share them. Stored state depends on it
TRUSTED_IDLE_SECONDS = 0.5
_NOT_A_URL = "the Redis address is not a URL such as redis://localhost:6379 or redis+cluster://one:6379,two:6379"

Command = tuple[Any, ...]


class Link(Protocol):
    tags: Sequence[bytes]  # by shard: what goes into a key's name to put it there

    def call(self, *command: Any) -> Any:
        """One command for the first shard, and its raw reply."""

    def run(self, commands: Sequence[tuple[int, Command]], replicated: bool = False) -> list[Any]:
        """The replies to commands for these shards. With `replicated`, a failover can't undo them afterwards."""

    def primaries(self) -> list[Server]: ...

    def close(self) -> None: ...


class Server:
    tags: Sequence[bytes] = (b"",)

    def __init__(self, url: str, timeout: float) -> None:
        # Callers retry from a fresh read; the client's own retries would count a retrieval twice.
        patience = {"socket_timeout": timeout, "socket_connect_timeout": timeout, "retry": Retry(NoBackoff(), 0)}
        raw_replies = {"protocol": 2, "decode_responses": False}  # whatever a URL shared with other programs asks for
        self._idle: list[tuple[redis.Connection, float]] = []  # the pool's own check-out costs as much as a command
        try:
            self._pool = redis.ConnectionPool(**patience | parse_url(url) | raw_replies)
            self.give_back(self.take())  # checks the URL's options, without connecting
        except ValueError:  # its message can quote part of a password
            raise BadInput(_NOT_A_URL) from None
        except (TypeError, redis.RedisError) as error:
            raise BadInput(f"the Redis URL has a wrong option ({error}); for TLS, start it with rediss") from None
        self.address = urlsplit(url).netloc.rpartition("@")[2] or urlsplit(url).path  # without the password
        self.host = urlsplit(url).hostname or ""

    def take(self) -> redis.Connection:
        try:
            connection, since = self._idle.pop()
        except IndexError:
            return self._pool.connection_class(**self._pool.connection_kwargs)
        if time.monotonic() - since > TRUSTED_IDLE_SECONDS and connection.is_connected:
            try:
                connection.can_read()
            except redis.RedisError:  # as when Redis's `timeout` has closed it; the next command connects afresh
                connection.disconnect()
        return connection

    def give_back(self, connection: redis.Connection) -> None:
        self._idle.append((connection, time.monotonic()))

    def failure(self, error: object) -> Unavailable:
        self.close()  # after a restart the other idle connections are dead too
        return Unavailable(f"Redis at {self.address} can't be used: {error}")

    def call(self, *command: Any) -> Any:
        connection = self.take()
        try:
            connection.send_command(*command)
            return connection.read_response()
        except MovedError, ClusterCrossSlotError:
            raise self.failure(f"it is a node of a cluster, so its URL must start with redis{CLUSTER_SCHEME}") from None
        except redis.RedisError as error:
            raise self.failure(error) from None
        finally:
            self.give_back(connection)

    def run(self, commands: Sequence[tuple[int, Command]], replicated: bool = False) -> list[Any]:
        return [self.call(*command) for _, command in commands]

    def primaries(self) -> list[Server]:
        return [self]

    def close(self) -> None:
        idle, self._idle = self._idle, []
        for connection, _ in idle:
            connection.disconnect()


def _spread_tags() -> list[bytes]:
    """A hash tag from each of `SHARDS` equal ranges of slots."""
    tags: dict[int, bytes] = {}
    for number in itertools.takewhile(lambda _: len(tags) < SHARDS, itertools.count()):
        tags.setdefault(key_slot(b"%d" % number) * SHARDS // REDIS_CLUSTER_HASH_SLOTS, b"{%d}:" % number)
    return [tags[shard] for shard in range(SHARDS)]


class _Redirect(NamedTuple):
    """A command that a node turned away without running it."""

    importer: Server | None  # the node that its slot is moving to, or None to try the slot's owner


class Cluster:
    """Sends to all the nodes concerned before it reads from any, so that a batch takes one round trip."""

    def __init__(self, url: str, timeout: float) -> None:
        scheme, _, rest = url.partition(CLUSTER_SCHEME)
        netloc = rest.split("/")[0].split("?")[0]
        seeds = netloc.rpartition("@")[2]
        if scheme not in ("redis", "rediss") or "" in seeds.split(","):
            raise BadInput(_NOT_A_URL)
        self._before, self._after = f"{scheme}://{netloc.removesuffix(seeds)}", rest.removeprefix(netloc)
        self._timeout = timeout
        self.tags: Sequence[bytes] = _spread_tags()
        self._servers: dict[str, Server] = {}
        self._informants = [self._server(address) for address in seeds.split(",")]  # those that failed come last
        self._known_owners: list[Server] | None = None

    def call(self, *command: Any) -> Any:
        return self.run([(0, command)])[0]

    def run(self, commands: Sequence[tuple[int, Command]], replicated: bool = False) -> list[Any]:
        replies: list[Any] = [_Redirect(None)] * len(commands)
        waiting, deadline = list(range(len(commands))), time.monotonic() + self._timeout
        for attempt in itertools.count():
            owners, shares = self._owners(), defaultdict[Server, list[tuple[int, Command]]](list)
            for i in waiting:
                if importer := replies[i].importer:
                    shares[importer].append((-1, ("ASKING",)))
                shares[importer or owners[commands[i][0]]].append((i, commands[i][1]))
            self._exchange(shares, replies, replicated)
            if not (waiting := [i for i in waiting if type(replies[i]) is _Redirect]):
                break
            if time.monotonic() > deadline:
                raise Unavailable("the Redis cluster is moving a slot that is needed")
            time.sleep(0.02 if attempt > 1 else 0)
        return replies

    def primaries(self) -> list[Server]:
        self._known_owners = None
        return list(dict.fromkeys(self._owners()))

    def close(self) -> None:
        for server in list(self._servers.values()):
            server.close()

    def _server(self, address: str) -> Server:
        if address not in self._servers:
            self._servers[address] = Server(self._before + address + self._after, self._timeout)
        return self._servers[address]

    def _named(self, host: str, port: int, informant: Server) -> Server:
        host = host or informant.host  # a node that doesn't know its own address leaves it out
        return self._server(f"[{host}]:{port}" if ":" in host else f"{host}:{port}")

    def _owners(self) -> list[Server]:
        """Each shard's primary. They are looked up again after any failure."""
        if owners := self._known_owners:
            return owners
        *others, last = self._informants
        for informant in others:
            with suppress(Unavailable):
                return self._owners_from(informant)
        return self._owners_from(last)

    def _owners_from(self, informant: Server) -> list[Server]:
        slots, owners, nodes = [key_slot(tag) for tag in self.tags], dict[int, Server](), []
        with self._using(informant):
            for first, last, *holders in informant.call("CLUSTER", "SLOTS"):
                servers = [self._named((host or b"").decode(), port, informant) for host, port, *_ in holders]
                owners |= {slot: servers[0] for slot in slots if first <= slot <= last}
                nodes += servers
            if len(owners) < SHARDS:
                raise informant.failure("its cluster has slots that no node serves")
        self._informants = list(dict.fromkeys([*self._informants, *nodes]))
        self._known_owners = ordered = [owners[slot] for slot in slots]
        return ordered

    @contextmanager
    def _using(self, server: Server) -> Iterator[None]:
        try:
            yield
        except (redis.RedisError, Unavailable) as error:
            self._known_owners = None
            self._informants = sorted(self._informants, key=lambda informant: informant is server)
            raise (error if isinstance(error, Unavailable) else server.failure(error)) from None

    def _exchange(self, shares: dict[Server, list[tuple[int, Command]]], replies: list[Any], replicated: bool) -> None:
        """Send each node its commands, and put the replies at their positions, unless negative."""
        connections = {server: server.take() for server in shares}
        with ExitStack() as unless_all_is_read:
            for connection in connections.values():
                unless_all_is_read.callback(connection.disconnect)
            for server, connection in connections.items():
                commands = [command for _, command in shares[server]] + [("ROLE",)] * replicated
                with self._using(server):
                    connection.send_packed_command(connection.pack_commands(commands))
            for server, connection in connections.items():
                with self._using(server):
                    for position, _ in shares[server]:
                        reply = self._reply(server, connection)
                        if position >= 0:
                            replies[position] = reply
            if replicated:
                self._await_replicas(connections, shares, replies)
            unless_all_is_read.pop_all()
        for server, connection in connections.items():
            server.give_back(connection)

    def _reply(self, server: Server, connection: redis.Connection) -> Any:
        try:
            return connection.read_response()
        except MovedError:
            self._known_owners = None
            return _Redirect(None)
        except AskError as error:
            return _Redirect(self._named(error.host, error.port, server))
        except TryAgainError:
            return _Redirect(None)

    def _await_replicas(
        self,
        connections: dict[Server, redis.Connection],
        shares: dict[Server, list[tuple[int, Command]]],
        replies: list[Any],
    ) -> None:
        """Any replica that is in step can be promoted, so all of them must confirm. ROLE's reply lists them."""
        wanted = {}
        for server, connection in connections.items():
            with self._using(server):
                role, _, replicas, *_ = connection.read_response()
                if all(i < 0 or type(replies[i]) is _Redirect for i, _ in shares[server]):
                    continue
                if role != b"master":
                    raise server.failure("it is no longer a primary")
                if replicas:
                    wanted[server] = len(replicas)
                    connection.send_command("WAIT", len(replicas), int(self._timeout * 500) + 1)
        for server, count in wanted.items():
            with self._using(server):
                if connections[server].read_response() < count:
                    raise server.failure("a replica didn't confirm a write in time")
