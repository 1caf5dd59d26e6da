"""The store on Redis Cluster, where no script can reach across slots.

A commit is still all or nothing, in three steps. Each is on the replicas before the next begins.

1. Prepare: each shard checks its records' versions, locks them, and keeps their successors beside them.
2. Decide: one script appends the change to the feed and notes that the commit stands.
3. Finish: each shard swaps the successors in and unlocks.

Readers ignore locks. Whoever finds a commit abandoned asks the feed's shard for the verdict, which becomes "void" if
there is none yet, and finishes the commit or undoes it.
"""

import secrets
import time
from collections.abc import Sequence

from fyke_core.errors import BadInput
from fyke_core.stores.base import START, Reading, position_suffix
from fyke_core.stores.links import SHARDS, Cluster, Command
from fyke_core.stores.redis import APPEND, FOLLOWS, RedisStore

ABANDONED_SECONDS = 2  # too short a time costs a slow writer a retry, and nothing else
_NEXT = b":next"

# A node that is out of memory refuses to count, and still answers.
_COUNT = """
local count = redis.call('GET', KEYS[1])
if not count then return 0 end
redis.pcall('INCR', KEYS[1])
return count + 1
"""

# KEYS: locks, then each record and its successor. ARGV: the commit's name, then the successors.
# Returns 1, or 0 for a stale record, or a locked record's key and its holder.
_PREPARE = f"""{FOLLOWS}
for i = 2, #ARGV do
  local key = KEYS[2 * i - 2]
  local holder = redis.call('HGET', KEYS[1], key)
  if holder then return {{key, holder}} end
  if not follows(key, ARGV[i]) then return 0 end
end
for i = 2, #ARGV do
  redis.call('HSET', KEYS[1], KEYS[2 * i - 2], ARGV[1])
  redis.call('SET', KEYS[2 * i - 1], ARGV[i])
end
return 1
"""

# KEYS: those of APPEND, then verdicts. ARGV: those of APPEND, then the commit's name.
_DECIDE = f"""
if redis.call('HDEL', KEYS[4], ARGV[4]) == 1 then return 0 end
redis.call('HSET', KEYS[4], ARGV[4], 1)
{APPEND}
return 1
"""

# It writes even a verdict that is there, or WAIT would have nothing to wait for.
_VERDICT = """
local verdict = redis.call('HGET', KEYS[1], ARGV[1]) or '0'
redis.call('HSET', KEYS[1], ARGV[1], verdict)
return tonumber(verdict)
"""

# KEYS: as in _PREPARE. ARGV: the commit's name and its verdict. Returns how many locks it still held.
_FINISH = """
local held = 0
for i = 2, #KEYS, 2 do
  if redis.call('HGET', KEYS[1], KEYS[i]) == ARGV[1] then
    if ARGV[2] == '0' then redis.call('UNLINK', KEYS[i + 1])
    elseif redis.call('EXISTS', KEYS[i + 1]) == 1 then redis.call('RENAME', KEYS[i + 1], KEYS[i]) end
    held = held + redis.call('HDEL', KEYS[1], KEYS[i])
  end
end
return held
"""

_Keys = dict[int, list[bytes]]  # of records, by shard


class ClusterStore(RedisStore):
    def __init__(self, link: Cluster, prefix: str) -> None:
        if "{" in prefix or "}" in prefix:
            raise BadInput("on a Redis cluster, `redis_prefix` can't have braces: they would put all keys on one node")
        super().__init__(link, prefix)
        self._verdicts = self.homes[0] + b"verdicts"
        self._first_seen: dict[bytes, float] = {}  # by the names of commits under way

    def read(self, users: Sequence[bytes], counting: Sequence[bytes] = ()) -> Reading:
        # A key a command: those are answered even while their slot moves to another node.
        records, counters = self._records, self._counters
        commands: list[tuple[int, Command]] = [(0, ("GET", self._head))]
        commands += [(shard := user[0] % SHARDS, (b"GET", records[shard] + user)) for user in users]
        commands += [(shard := user[0] % SHARDS, (b"EVAL", _COUNT, 1, counters[shard] + user)) for user in counting]
        reply, end = self.link.run(commands), len(users) + 1
        return Reading(reply[1:end], reply[end:], reply[0] or START)

    def commit(self, users: Sequence[bytes], records: Sequence[bytes], change: bytes | None) -> bool:
        name, shares = secrets.token_bytes(8), self._by_shard(users)
        keys = {shard: [self._records[shard] + users[i] for i in share] for shard, share in shares.items()}
        prepares = [
            (shard, (*self._script(_PREPARE, shard, keys[shard]), name, *[records[i] for i in share]))
            for shard, share in shares.items()
        ]
        replies = dict(zip(shares, self.link.run(prepares, replicated=True), strict=True))
        if any(reply != 1 for reply in replies.values()):
            self._finish(name, {shard: keys[shard] for shard, reply in replies.items() if reply == 1}, stands=False)
            for shard, reply in replies.items():  # holding nothing, so that two writers never wait for each other
                if isinstance(reply, list):
                    self._outwait(shard, *reply)
            return False
        stands = self._decide(name, change)
        # If someone else did some of the finishing, their work may not be on the replicas yet.
        if self._finish(name, keys, stands) == len(users) and stands:
            self.call("HDEL", self._verdicts, name)
        return stands

    def finish_abandoned(self) -> None:
        now, locked = time.monotonic(), self._locked()
        self._first_seen = first_seen = {name: self._first_seen.get(name, now) for name in locked}
        for name, keys in locked.items():
            if now - first_seen[name] >= ABANDONED_SECONDS:
                self._take_over(name, keys)

    def _clear_records(self) -> None:
        self.link.run([(shard, ("UNLINK", locks)) for shard, locks in enumerate(self._locks)], replicated=True)
        for users in self._scan(b"*"):  # the pattern finds successors too
            commands: list[tuple[int, Command]] = []
            for shard, share in self._by_shard(users).items():
                keys = [self._records[shard] + users[i] for i in share]
                commands.append((shard, ("UNLINK", *keys, *[key + _NEXT for key in keys])))
            self.link.run(commands, replicated=True)

    def _script(self, script: str, shard: int, keys: list[bytes]) -> Command:
        pairs = [name for key in keys for name in (key, key + _NEXT)]
        return "EVAL", script, 1 + len(pairs), self._locks[shard], *pairs

    def _decide(self, name: bytes, change: bytes | None) -> bool:
        keys = self._head, self._feed, self._backlog, self._verdicts
        command = "EVAL", _DECIDE, 4, *keys, position_suffix(), change or b"", START, name
        return bool(self.link.run([(0, command)], replicated=True)[0])

    def _finish(self, name: bytes, keys: _Keys, stands: bool) -> int:
        commands = [(shard, (*self._script(_FINISH, shard, some), name, int(stands))) for shard, some in keys.items()]
        return sum(self.link.run(commands, replicated=stands))

    def _locked(self) -> dict[bytes, _Keys]:
        """What each commit under way holds."""
        locked: dict[bytes, _Keys] = {}
        replies = self.link.run([(shard, ("HGETALL", locks)) for shard, locks in enumerate(self._locks)])
        for shard, fields in enumerate(replies):
            for key, name in zip(fields[::2], fields[1::2], strict=True):
                locked.setdefault(name, {}).setdefault(shard, []).append(key)
        return locked

    def _outwait(self, shard: int, key: bytes, holder: bytes) -> None:
        started = time.monotonic()
        while self.link.run([(shard, ("HGET", self._locks[shard], key))])[0] == holder:
            if (waited := time.monotonic() - started) > ABANDONED_SECONDS:
                self._take_over(holder, self._locked().get(holder, {}))
            else:
                time.sleep(0.001 + waited / 4)

    def _take_over(self, name: bytes, keys: _Keys) -> None:
        (verdict,) = self.link.run([(0, ("EVAL", _VERDICT, 1, self._verdicts, name))], replicated=True)
        self._finish(name, keys, bool(verdict))
