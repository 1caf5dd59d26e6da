"""Redis's own account of how far into Kafka its state goes. It is lost along with the state, which shows the loss.

A cluster's nodes can be lost one at a time, so each shard keeps an account of its own. Topics go by their identities.
"""

import re
import secrets
from typing import Any

from fyke_core.errors import BadInput
from fyke_core.settings import Settings
from fyke_core.stores import NEEDS_REDIS, open_redis
from fyke_stream.kafka.brokers import Offsets
from fyke_stream.kafka.sink import UNREAD

# KEYS: offsets, gaps. ARGV: a token, then each partition's name, start and end.
_NOTE = f"""
for i = 2, #ARGV, 3 do
  local held = redis.call('HGET', KEYS[1], ARGV[i]) or '{UNREAD}'
  if tonumber(held) < tonumber(ARGV[i + 1]) then
    local gap = redis.call('HGET', KEYS[2], ARGV[i])
    if not gap or tonumber(held) < tonumber(gap) then redis.call('HSET', KEYS[2], ARGV[i], held) end
    redis.call('HSET', KEYS[2], 'token', ARGV[1])
  end
  if tonumber(held) < tonumber(ARGV[i + 2]) then redis.call('HSET', KEYS[1], ARGV[i], ARGV[i + 2]) end
end
"""
_LOSE = "redis.call('HSET', KEYS[2], ARGV[1], ARGV[2], 'token', ARGV[3])"
_CLOSE = "if redis.call('HGET', KEYS[2], 'token') == ARGV[1] then redis.call('DEL', KEYS[2]) end"


class Ledger:
    def __init__(self, settings: Settings, timeout: float) -> None:
        if not settings.redis:
            raise BadInput(NEEDS_REDIS)
        self.store = open_redis(settings.redis, settings.redis_prefix, timeout)
        self._topic, group = settings.stream.events_topic, settings.stream.group_id("state").encode()
        self._keys = [(home + b"offsets:" + group, home + b"gaps:" + group) for home in self.store.homes]

    def note(self, starts: Offsets, ends: Offsets) -> None:
        """Record that these ranges were applied. Where Redis had got less far than a start, that opens a gap."""
        ranges = [value for key, end in ends.items() for value in (f"{key[0]}:{key[1]}", starts[key], end)]
        self._in_each_shard(_NOTE, secrets.token_hex(8), *[str(value).encode() for value in ranges])

    def widen_gaps(self, ends: Offsets) -> None:
        """If the feed is behind, so are other workers' partitions. Their gaps open now, so that one pass fills all."""
        if self._gaps_by_shard()[0][0]:
            self.note({partition: end or UNREAD for partition, end in ends.items()}, ends)

    def reached(self) -> list[Offsets]:
        """By shard, the feed's first."""
        commands = [(shard, ("HGETALL", offsets)) for shard, (offsets, _) in enumerate(self._keys)]
        return [_offsets_of(reply)[0] for reply in self.store.link.run(commands)]

    def refuse_eviction(self) -> None:
        """A record that Redis drops to make room would leave no trace here."""
        for server in self.store.link.primaries():
            memory = dict(re.findall(r"(\w+):(\S+)", server.call("INFO", "memory").decode()))
            if memory.get("maxmemory") != "0" and memory.get("maxmemory_policy", "").startswith("allkeys"):
                raise BadInput(f"Redis at {server.address} evicts keys when full: set `maxmemory-policy noeviction`")

    def lose_everything(self) -> None:
        self._in_each_shard(_LOSE, f"{self._topic}:0", UNREAD, secrets.token_hex(8))

    def gaps(self) -> tuple[Offsets, bytes]:
        """Where the missing records begin, or UNREAD if Redis knew nothing; and the token that closes these gaps."""
        gaps: Offsets = {}
        shards = self._gaps_by_shard()
        for some, _ in shards:
            gaps |= {partition: min(start, gaps.get(partition, start)) for partition, start in some.items()}
        return gaps, b",".join(token for _, token in shards)

    def begin_restore(self) -> bool:
        """Returns whether the change feed lacks the gaps' events too. If not, they mustn't be counted again."""
        feed_gaps, _ = self._gaps_by_shard()[0]
        unread = {identity.partition("/")[0] for (identity, _), start in feed_gaps.items() if start == UNREAD}
        if (self._topic in unread and len(self._keys) > 1) or self.store.is_half_cleared():
            self.store.clear()  # an event that a surviving record holds would never reach the new feed
        return bool(feed_gaps)

    def close_gaps(self, token: bytes) -> None:
        """Unless more was lost since `token` was read."""
        tokens = enumerate(token.split(b","))
        self.store.link.run([(shard, ("EVAL", _CLOSE, 2, *self._keys[shard], own)) for shard, own in tokens if own])

    def _in_each_shard(self, script: str, *arguments: Any) -> None:
        commands = [(shard, ("EVAL", script, 2, *keys, *arguments)) for shard, keys in enumerate(self._keys)]
        self.store.link.run(commands, replicated=True)

    def _gaps_by_shard(self) -> list[tuple[Offsets, bytes]]:
        commands = [(shard, ("HGETALL", gaps)) for shard, (_, gaps) in enumerate(self._keys)]
        return [_offsets_of(reply) for reply in self.store.link.run(commands)]


def _offsets_of(reply: list[bytes]) -> tuple[Offsets, bytes]:
    fields = dict(zip(reply[::2], reply[1::2], strict=True))
    token = fields.pop(b"token", b"")
    partitions = {name: name.decode().split(":") for name in fields}
    return {(topic, int(number)): int(fields[name]) for name, (topic, number) in partitions.items()}, token
