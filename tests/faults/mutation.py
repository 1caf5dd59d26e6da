"""Seeded damage to bytes, and events of every type to do it to."""

import random

from tests.scene import NOW, click, event, exposure, item, ranked

PLACE = {"city": "c", "lat": 1.5, "lon": -2.5}
EVENTS = [
    item("a", title="Red shoe", author="x", vector=[1.0, 0.5], published=NOW - 9, expires=NOW + 9, **PLACE),
    item("b", hidden=False, features={"tags": ["t"], "price": 3, "gone": None}),
    click("u", "a", NOW - 5, id="e1", request_id="r", city="c"),
    exposure("u", ["b", 7], "2027-01-15T07:59:59Z"),
    ranked("u", "cde") | {"rejected": ["f"]},
    event("dislike", user="u", item="c"),
    event("follow", user="u", author="x"),
    event("search", user="u", query="red"),
    event("user", user="u", features={"age": 30}, **PLACE),
    event("merge_user", user="u", **{"from": "g"}),
    event("delete_user", user="v"),
    event("delete_item", item="e"),
]
AWKWARD = [
    b"\x00",
    b"\xff",
    b"\x7f\xff\xff\xff",
    b"\xff" * 8,
    b"\x80",
    b"\xc0",
    b"\xdd",
    b"-1",
    b"1e999",
    b'"',
    b"[",
    b"{",
]


def mutations(body, count, seed=0):
    """Copies that differ from it by a flipped bit, or a stretch cut, dropped, repeated or overwritten."""
    chance = random.Random(seed)
    while count:
        start, awkward = chance.randrange(len(body)), chance.choice(AWKWARD)
        end = start + chance.choice([1, 2, 8, 64])
        flipped = body[:start] + bytes([body[start] ^ 1 << chance.randrange(8)]) + body[start + 1 :]
        others = [body[:start], body[:start] + body[end:], body[:end] + body[start:]]
        overwritten = body[:start] + awkward + body[start + len(awkward) :]
        if (mutated := chance.choice([flipped, flipped, overwritten, overwritten, *others])) != body:
            count -= 1
            yield mutated
