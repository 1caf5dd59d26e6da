"""The Redis store. Needs Redis 6.2 or Valkey."""

import re
import secrets
from collections.abc import Sequence
from typing import Any
from urllib.parse import urlsplit

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from fyke_core.errors import BadInput, Unavailable
from fyke_core.stores.base import START, FeedEntry, Position, Reading, Snapshot, Store, number_of, position_suffix

SNAPSHOT_PIECE_BYTES = 4 << 20  # moved one at a time, so that other clients never wait long

# KEYS: head, ARGV[1] records, then counters.
_READ = """
local records = tonumber(ARGV[1]) + 1
local reply = {}
for i = 1, #KEYS do
  reply[i] = redis.call('GET', KEYS[i])
  if i > records and reply[i] then reply[i] = redis.call('INCR', KEYS[i]) end
end
return reply
"""

# KEYS: head, feed, backlog, then records. ARGV: position suffix, change, the first position, then records.
_COMMIT = """
for i = 4, #KEYS do
  local held = redis.call('GETRANGE', KEYS[i], 0, 7)
  if (#held == 8 and struct.unpack('<i8', held) or 0) + 1 ~= struct.unpack('<i8', ARGV[i]) then return 0 end
end
if #ARGV[2] > 0 then
  local follows = redis.call('GET', KEYS[1]) or ARGV[3]
  local number = string.format('%d', string.match(follows, '%d+') + 1)
  redis.call('XADD', KEYS[2], number .. '-0', 'follows', follows, 'position', number .. ARGV[1], 'change', ARGV[2])
  redis.call('SET', KEYS[1], number .. ARGV[1])
  redis.call('INCRBY', KEYS[3], #ARGV[2])
end
for i = 4, #KEYS do redis.call('SET', KEYS[i], ARGV[i]) end
return 1
"""

# KEYS: draft, snapshot, feed, backlog, head. A snapshot is a list: its position, its size, then its pieces.
_SAVE_SNAPSHOT = """
local function number(position) return tonumber(string.match(position or '0', '%d+')) end
local held, draft = number(redis.call('LINDEX', KEYS[2], 0)), number(redis.call('LINDEX', KEYS[1], 0))
if draft <= held or draft > number(redis.call('GET', KEYS[5])) then return redis.call('UNLINK', KEYS[1]) end
redis.call('RENAME', KEYS[1], KEYS[2])
redis.call('PERSIST', KEYS[2])
redis.call('XTRIM', KEYS[3], 'MINID', string.format('%d', held + 1))
redis.call('SET', KEYS[4], 0)
"""


class RedisStore(Store):
    def __init__(self, url: str, prefix: str, timeout: float) -> None:
        # Callers retry from a fresh read; the client's own retries would count a retrieval twice.
        patience = {"socket_timeout": timeout, "socket_connect_timeout": timeout, "retry": Retry(NoBackoff(), 0)}
        try:
            self._pool = redis.ConnectionPool.from_url(url, protocol=2, **patience)
        except ValueError as error:
            raise BadInput(f"the Redis address is not a URL such as redis://localhost:6379: {error}") from None
        self._address = urlsplit(url).netloc.rpartition("@")[2] or urlsplit(url).path  # without the password
        self._idle: list[redis.Connection] = []  # the pool's own check-out costs as much as a command
        self._prefix = prefix.encode() + b":"
        self._records, self._counters = self._prefix + b"u:", self._prefix + b"c:"
        self._head, self._feed = self._prefix + b"head", self._prefix + b"feed"
        self._backlog, self._snapshot = self._prefix + b"backlog", self._prefix + b"snapshot"

    def call(self, *command: Any) -> Any:
        """One command and its raw reply."""
        try:
            connection = self._idle.pop()
        except IndexError:
            connection = self._pool.connection_class(**self._pool.connection_kwargs)
        try:
            connection.send_command(*command)
            return connection.read_response()
        except redis.RedisError as error:
            # After a restart the other idle connections are dead too.
            self.close()
            raise Unavailable(f"Redis at {self._address} can't be used: {error}") from None
        finally:
            self._idle.append(connection)

    def read(self, users: Sequence[bytes], counting: Sequence[bytes] = ()) -> Reading:
        keys = [self._head, *[self._records + user for user in users]]
        if counting:
            keys += [self._counters + user for user in counting]
            reply = self.call("EVAL", _READ, len(keys), *keys, len(users))
        else:
            reply = self.call("MGET", *keys)
        end = len(users) + 1
        return Reading(reply[1:end], [count or 0 for count in reply[end:]], reply[0] or START)

    def start_counters(self, users: Sequence[bytes]) -> list[int]:
        script = (
            "local counts = {} for i, key in ipairs(KEYS) do counts[i] = redis.call('INCRBY', key, 0) end return counts"
        )
        return self.call("EVAL", script, len(users), *[self._counters + user for user in users])

    def commit(self, users: Sequence[bytes], records: Sequence[bytes], change: bytes | None) -> bool:
        keys = [self._head, self._feed, self._backlog, *[self._records + user for user in users]]
        return bool(self.call("EVAL", _COMMIT, len(keys), *keys, position_suffix(), change or b"", START, *records))

    def changes(self, after: Position, limit: int) -> list[FeedEntry]:
        entries = self.call("XRANGE", self._feed, number_of(after) + 1, "+", "COUNT", limit)
        return [FeedEntry(*fields[1::2]) for _, fields in entries]

    def snapshot(self) -> Snapshot | None:
        while position := self.call("LINDEX", self._snapshot, 0):
            pieces = [self.call("LINDEX", self._snapshot, i) for i in range(2, self.call("LLEN", self._snapshot))]
            if self.call("LINDEX", self._snapshot, 0) == position:  # else it was replaced meanwhile
                return Snapshot(position, b"".join(pieces))
        return None

    def save_snapshot(self, snapshot: Snapshot) -> None:
        draft = self._snapshot + b":" + secrets.token_hex(6).encode()
        self.call("RPUSH", draft, snapshot.position, len(snapshot.body))
        self.call("EXPIRE", draft, 3600)
        for start in range(0, len(snapshot.body), SNAPSHOT_PIECE_BYTES):
            self.call("RPUSHX", draft, snapshot.body[start : start + SNAPSHOT_PIECE_BYTES])
        self.call("EVAL", _SAVE_SNAPSHOT, 5, draft, self._snapshot, self._feed, self._backlog, self._head)

    def backlog(self) -> tuple[int, int]:
        return int(self.call("GET", self._backlog) or 0), int(self.call("LINDEX", self._snapshot, 1) or 0)

    def clear(self) -> None:
        # The feed goes first: a record written meanwhile is then either dropped, or matched by an entry in the new one.
        self.call("UNLINK", self._head, self._feed, self._backlog, self._snapshot)
        pattern, cursor = re.sub(rb"[][*?\\]", rb"\\\g<0>", self._records) + b"?" * 16, None
        while cursor != b"0":
            cursor, keys = self.call("SCAN", cursor or 0, "MATCH", pattern, "COUNT", 5000)
            if keys:
                self.call("UNLINK", *keys)

    def close(self) -> None:
        idle, self._idle = self._idle, []
        for connection in idle:
            connection.disconnect()
