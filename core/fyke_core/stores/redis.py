"""The Redis store. Needs Redis 6.2 or Valkey."""

import re
import secrets
from collections import defaultdict
from collections.abc import Iterator, Sequence

from fyke_core.stores.base import (
    LIFE_VERSIONS,
    SNAPSHOT_PIECE_BYTES,
    START,
    USERS_PER_SCAN,
    FeedEntry,
    Position,
    Reading,
    Snapshot,
    Store,
    gathered,
    number_of,
    position_suffix,
)
from fyke_core.stores.links import Command, Link

CLEARING = -1  # as the backlog, until all records are dropped

# KEYS: head, ARGV[1] records, then counters. A Redis that is out of memory refuses to count, and still answers.
_READ = """
local records = tonumber(ARGV[1]) + 1
local reply = {}
for i = 1, #KEYS do
  reply[i] = redis.call('GET', KEYS[i])
  if i > records and reply[i] then
    reply[i] = reply[i] + 1
    redis.pcall('INCR', KEYS[i])
  end
end
return reply
"""

_START_COUNTERS = """
local counts = {}
for i, key in ipairs(KEYS) do counts[i] = redis.call('INCRBY', key, 0) end
return counts
"""

# As `base.follows`.
FOLLOWS = f"""
local function follows(key, record)
  local held, version = redis.call('GETRANGE', key, 0, 7), struct.unpack('<i8', record)
  if #held < 8 then return version % {LIFE_VERSIONS} == 1 end
  return struct.unpack('<i8', held) + 1 == version
end
"""

# KEYS: head, feed, backlog. ARGV: position suffix, change, the first position.
APPEND = """
if #ARGV[2] > 0 then
  local last = redis.call('GET', KEYS[1]) or ARGV[3]
  local number = string.format('%d', string.match(last, '%d+') + 1)
  redis.call('XADD', KEYS[2], number .. '-0', 'follows', last, 'position', number .. ARGV[1], 'change', ARGV[2])
  redis.call('SET', KEYS[1], number .. ARGV[1])
  redis.call('INCRBY', KEYS[3], #ARGV[2])
end
"""

# KEYS and ARGV: those of APPEND, then the records'.
_COMMIT = f"""{FOLLOWS}
if redis.call('GET', KEYS[3]) == '{CLEARING}' then return redis.error_reply('ERR the state is being dropped') end
for i = 4, #KEYS do
  if not follows(KEYS[i], ARGV[i]) then return 0 end
end
{APPEND}
for i = 4, #KEYS do redis.call('SET', KEYS[i], ARGV[i]) end
return 1
"""

# KEYS: a cluster's locks, then each record and its counter. ARGV: what remains of the records.
_EXPIRE = f"""{FOLLOWS}
local expired = 0
for i, remains in ipairs(ARGV) do
  local key = KEYS[2 * i]
  if follows(key, remains) and redis.call('HEXISTS', KEYS[1], key) == 0 then
    redis.call('UNLINK', key, KEYS[2 * i + 1])
    if #remains > 8 then redis.call('SET', key, remains) end
    expired = expired + 1
  end
end
return expired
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
    """Users fall into the link's shards, and the feed is in the first. `read` and `commit` here assume just one."""

    def __init__(self, link: Link, prefix: str) -> None:
        self.link, self.call, self._prefix = link, link.call, prefix.encode() + b":"
        self.homes = [self._prefix + tag for tag in link.tags]  # by shard: how its keys start
        self._records, self._counters, self._locks = (
            [home + name for home in self.homes] for name in (b"u:", b"c:", b"locks")
        )
        self._head, self._feed, self._backlog, self._snapshot = (
            self.homes[0] + name for name in (b"head", b"feed", b"backlog", b"snapshot")
        )

    def _by_shard(self, users: Sequence[bytes]) -> dict[int, list[int]]:
        """The positions of each shard's users."""
        shares, shards = defaultdict(list), len(self.homes)
        for position, user in enumerate(users):
            shares[user[0] % shards].append(position)
        return shares

    def read(self, users: Sequence[bytes], counting: Sequence[bytes] = ()) -> Reading:
        records, counters = self._records[0], self._counters[0]
        keys = [self._head, *[records + user for user in users]]
        if counting:
            keys += [counters + user for user in counting]
            reply = self.call("EVAL", _READ, len(keys), *keys, len(users))
        elif users:
            reply = self.call("MGET", *keys)
        else:  # with a second key, so that every node of a cluster says that it is one
            reply = self.call("MGET", self._head, self._backlog)[:1]
        end = len(users) + 1
        return Reading(reply[1:end], [count or 0 for count in reply[end:]], reply[0] or START)

    def start_counters(self, users: Sequence[bytes]) -> list[int]:
        shares, counts = self._by_shard(users), [0] * len(users)
        commands = [
            (shard, ("EVAL", _START_COUNTERS, len(share), *[self._counters[shard] + users[i] for i in share]))
            for shard, share in shares.items()
        ]
        for share, reply in zip(shares.values(), self.link.run(commands), strict=True):
            for position, count in zip(share, reply, strict=True):
                counts[position] = count
        return counts

    def commit(self, users: Sequence[bytes], records: Sequence[bytes], change: bytes | None) -> bool:
        start = self._records[0]
        keys = [self._head, self._feed, self._backlog, *[start + user for user in users]]
        return bool(self.call("EVAL", _COMMIT, len(keys), *keys, position_suffix(), change or b"", START, *records))

    def users(self) -> Iterator[list[bytes]]:
        return self._scan(b"")

    def _scan(self, ending: bytes) -> Iterator[list[bytes]]:
        """The users whose record's key exists with this pattern after it."""
        tag = b"{[0-9]*}:" if len(self.homes) > 1 else b""
        pattern = re.sub(rb"[][*?\\]", rb"\\\g<0>", self._prefix) + tag + b"u:" + b"?" * 16 + ending
        for server in self.link.primaries():
            cursor = None
            while cursor != b"0":
                cursor, keys = server.call("SCAN", cursor or 0, "MATCH", pattern, "COUNT", USERS_PER_SCAN)
                if keys:
                    yield [key[len(self._prefix) :].partition(b"u:")[2][:16] for key in keys]

    def expire(self, users: Sequence[bytes], remains: Sequence[bytes]) -> int:
        commands: list[tuple[int, Command]] = []
        for shard, share in self._by_shard(users).items():
            keys = [kind[shard] + users[i] for i in share for kind in (self._records, self._counters)]
            values = [remains[i] for i in share]
            commands.append((shard, ("EVAL", _EXPIRE, 1 + len(keys), self._locks[shard], *keys, *values)))
        return sum(self.link.run(commands))

    def changes(self, after: Position, limit: int) -> list[FeedEntry]:
        entries = self.call("XRANGE", self._feed, number_of(after) + 1, "+", "COUNT", limit)
        return [FeedEntry(*fields[1::2]) for _, fields in entries]

    def snapshot(self) -> Snapshot | None:
        while heading := self.call("LRANGE", self._snapshot, 0, 1):
            position, size = heading[0], int(heading[1])
            numbers = range(2, self.call("LLEN", self._snapshot))
            body = gathered((self.call("LINDEX", self._snapshot, number) or b"" for number in numbers), size)
            if self.call("LINDEX", self._snapshot, 0) == position:  # else it was replaced meanwhile
                return Snapshot(position, body)
        return None

    def save_snapshot(self, snapshot: Snapshot) -> None:
        draft = self._snapshot + b":" + secrets.token_hex(6).encode()
        self.call("RPUSH", draft, snapshot.position, len(snapshot.body))
        self.call("EXPIRE", draft, 3600)
        for start in range(0, len(snapshot.body), SNAPSHOT_PIECE_BYTES):
            self.call("RPUSHX", draft, bytes(snapshot.body[start : start + SNAPSHOT_PIECE_BYTES]))
        self.call("EVAL", _SAVE_SNAPSHOT, 5, draft, self._snapshot, self._feed, self._backlog, self._head)

    def backlog(self) -> tuple[int, int]:
        return int(self.call("GET", self._backlog) or 0), int(self.call("LINDEX", self._snapshot, 1) or 0)

    def clear(self) -> None:
        # A commit meanwhile could lose its records and keep its entry in the new feed, and so be counted twice.
        self.call("SET", self._backlog, CLEARING)
        self.call("UNLINK", self._head, self._feed, self._snapshot)
        self._clear_records()
        self.call("UNLINK", self._backlog)

    def is_half_cleared(self) -> bool:
        return self.backlog()[0] == CLEARING

    def _clear_records(self) -> None:
        for users in self.users():
            self.call("UNLINK", *[self._records[0] + user for user in users])

    def close(self) -> None:
        self.link.close()
