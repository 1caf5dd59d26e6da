"""Errors whose message is meant for the user."""


class FykeError(Exception):
    """Base of every error that Fyke explains in one message."""


class BadInput(FykeError, ValueError):
    """An event, request, file or setting is wrong."""


class Unavailable(FykeError):
    """Redis, Kafka or the disk can't be used right now; trying again may work."""


class MissingData(FykeError):
    """A channel can't be built because the log lacks what it needs."""


class Damaged(FykeError):
    """Stored bytes are corrupt, or in a format that this release doesn't know."""


def cause_of(error: Exception) -> str:
    """Why input couldn't be decoded or encoded. Python's own words for deep nesting speak only of its stack."""
    return "it is nested too deeply" if isinstance(error, RecursionError) else str(error)
