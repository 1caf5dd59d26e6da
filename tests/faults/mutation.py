"""Seeded damage to bytes."""

import random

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
