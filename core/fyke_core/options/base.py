"""What all settings share."""

from typing import Annotated

import msgspec

Count = Annotated[int, msgspec.Meta(ge=1)]
_LARGEST = 1e9  # TOML can say `inf`, and some settings are used as 32-bit floats
Positive = Annotated[float, msgspec.Meta(gt=0, le=_LARGEST)]
NonNegative = Annotated[float, msgspec.Meta(ge=0, le=_LARGEST)]
Power = Annotated[float, msgspec.Meta(ge=0, le=4)]  # to which counts are raised
Share = Annotated[float, msgspec.Meta(ge=0, le=1)]
# Spans of time, up to a century, so that they fit in nanoseconds.
Days = Annotated[float, msgspec.Meta(ge=0, le=36_500)]
Hours = Annotated[float, msgspec.Meta(ge=0, le=24 * 36_500)]


class Options(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A table of `fyke.toml`. An unknown key is an error."""
