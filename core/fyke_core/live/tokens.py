"""The tokens under which an item is indexed."""

from functools import lru_cache

import numpy as np

from fyke_core import geohash
from fyke_core.features import Fields, feature_values, number_in
from fyke_core.ids import feature_key, key_of

VECTOR_BANDS, BAND_BITS = 12, 8


def number_key(name: str) -> int:
    return key_of(name)


def cell_key(cell: tuple[int, int]) -> int:
    return feature_key("\0cell", f"{cell[0]},{cell[1]}")


def entries_of(fields: Fields, precision: int) -> list[tuple[int, int, float]]:
    """Each (token key, name key, number). Only tokens with a name count as an item's content."""
    entries = [
        _text_entry(name, value) if isinstance(value, str) else (number_key(name), 0, value)
        for name, value in feature_values(fields)
    ]
    for name, value in fields.get("features", {}).items():
        if isinstance(value, str) and number_in(value) is not None:  # a year sent as text answers to a range
            entries.append((number_key(name), 0, float(value)))
    if "lat" in fields:
        entries.append((cell_key(geohash.cell_of(fields["lat"], fields["lon"], precision)), 0, 0.0))
    if "vector" in fields:
        # Close vectors fall on the same sides of random planes, and so share tokens.
        sides = _planes(len(fields["vector"])) @ np.array(fields["vector"]) > 0
        name = key_of("\0vector")
        entries += [
            (feature_key(f"\0band{band}", str(bits)), name, 0.0) for band, bits in enumerate(np.packbits(sides))
        ]
    return entries


@lru_cache(maxsize=1 << 14)
def _text_entry(name: str, text: str) -> tuple[int, int, float]:
    return feature_key(name, text), key_of(name), 0.0


@lru_cache(maxsize=4)
def _planes(dimensions: int) -> np.ndarray:
    # RandomState's stream is frozen across NumPy releases, and these tokens are stored.
    return np.random.RandomState(dimensions).standard_normal((VECTOR_BANDS * BAND_BITS, dimensions))
