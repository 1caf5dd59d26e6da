"""The slowly changing part of a user's record: fields, follows, searches, and where merged activity went."""

import msgspec
from msgspec import field

from fyke_core import stamped
from fyke_core.events import USER_FIELDS, Event, given_fields
from fyke_core.features import words

MAX_FOLLOWS = 10_000  # the oldest follows and unfollows make way
MAX_SEARCHES = 10
MAX_QUERY_WORDS = 16


class Profile(msgspec.Struct, omit_defaults=True):
    fields: stamped.Stamped = field(default_factory=dict)
    follows: stamped.Stamped = field(default_factory=dict)  # author to whether followed
    searches: list[tuple[int, str]] = field(default_factory=list)  # oldest first
    moves: list[tuple[int, bytes]] = field(default_factory=list)  # until each time, activity is that account's

    @classmethod
    def of(cls, event: Event) -> Profile:
        """The profile that holds just this `user`, `search`, `follow` or `unfollow` event."""
        if event.type == "user":
            return cls(fields=stamped.stamped(given_fields(event, USER_FIELDS), event.ts))
        if event.type == "search":
            return cls(searches=[(event.ts, " ".join(words(event.query)[:MAX_QUERY_WORDS]))])
        return cls(follows={event.author: (event.ts, event.type == "follow")})

    def merge(self, other: Profile) -> None:
        stamped.merge(self.fields, other.fields)
        stamped.merge(self.follows, other.follows)
        self.searches = sorted({*self.searches, *other.searches})[-MAX_SEARCHES:]

    def split(self, time: int) -> Profile:
        """Remove and return what happened until `time`."""
        fields, follows = stamped.after(self.fields, time), stamped.after(self.follows, time)
        earlier = Profile(
            {name: entry for name, entry in self.fields.items() if name not in fields},
            {name: entry for name, entry in self.follows.items() if name not in follows},
            [search for search in self.searches if search[0] <= time],
        )
        self.fields, self.follows, self.searches = fields, follows, self.searches[len(earlier.searches) :]
        return earlier

    def encode(self) -> bytes:
        if len(self.follows) > MAX_FOLLOWS:
            self.follows = dict(sorted(self.follows.items(), key=lambda pair: (pair[1], pair[0]))[-MAX_FOLLOWS:])
        return msgspec.msgpack.encode(self, order="deterministic") if self != _EMPTY else b""

    @classmethod
    def decode(cls, encoded: bytes) -> Profile:
        return _DECODER.decode(encoded) if encoded else cls()

    @property
    def followed(self) -> list[str]:
        return [author for author, (_, follows) in self.follows.items() if follows]

    @property
    def search_words(self) -> list[str]:
        """Oldest first."""
        return [word for _, query in self.searches for word in query.split()]


_EMPTY = Profile()
_DECODER = msgspec.msgpack.Decoder(Profile)
