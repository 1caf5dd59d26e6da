"""Python's cycle collector, which walks everything that is loaded each time bulk work has made a few more objects."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

OBJECTS_BETWEEN_COLLECTIONS = 200_000


@contextmanager
def rarely_collected() -> Iterator[None]:
    before = gc.get_threshold()[0]
    if not 0 < before < OBJECTS_BETWEEN_COLLECTIONS:  # it is off, or another caller will put it back
        yield
        return
    gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
    try:
        yield
    finally:
        gc.set_threshold(before)
