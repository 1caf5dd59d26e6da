"""Redis's own account of how far into Kafka its state goes. It is lost along with the state, which shows the loss."""

import secrets

from fyke_core.errors import BadInput
from fyke_core.settings import Settings
from fyke_core.stores.redis import RedisStore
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
  if held ~= ARGV[i + 2] then redis.call('HSET', KEYS[1], ARGV[i], ARGV[i + 2]) end
end
"""
_CLOSE = "if redis.call('HGET', KEYS[1], 'token') == ARGV[1] then redis.call('DEL', KEYS[1]) end"


class Ledger:
    def __init__(self, settings: Settings, timeout: float) -> None:
        if not settings.redis:
            raise BadInput("with --kafka, state lives in Redis: give --redis URL too")
        self.store = RedisStore(settings.redis, settings.redis_prefix, timeout)
        self._topic, group = settings.stream.events_topic, settings.stream.group_id("state")
        self._offsets, self._gaps = (f"{settings.redis_prefix}:{name}:{group}" for name in ("offsets", "gaps"))

    def note(self, starts: Offsets, ends: Offsets) -> None:
        """Record that these ranges were applied. Where Redis had got less far than a start, that opens a gap."""
        ranges = [value for key, end in ends.items() for value in (f"{key[0]}:{key[1]}", starts[key], end)]
        self.store.call("EVAL", _NOTE, 2, self._offsets, self._gaps, secrets.token_hex(8), *ranges)

    def lose_everything(self) -> None:
        self.store.call("HSET", self._gaps, f"{self._topic}:0", UNREAD, "token", secrets.token_hex(8))

    def gaps(self) -> tuple[Offsets, bytes]:
        """Where the missing records begin, or UNREAD if Redis knew nothing; and the token that closes these gaps."""
        reply = self.store.call("HGETALL", self._gaps)
        fields = dict(zip(reply[::2], reply[1::2], strict=True))
        token = fields.pop(b"token", b"")
        partitions = {name: name.decode().split(":") for name in fields}
        return {(topic, int(number)): int(fields[name]) for name, (topic, number) in partitions.items()}, token

    def close_gaps(self, token: bytes) -> None:
        """Unless more was lost since `token` was read."""
        self.store.call("EVAL", _CLOSE, 1, self._gaps, token)
