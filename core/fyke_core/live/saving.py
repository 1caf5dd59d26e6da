"""Objects made of arrays, as MessagePack. The names of their public attributes are part of the snapshot format."""

from typing import Any

import msgspec
import numpy as np

# Both give views, so that an array's bytes are copied only once.
_ATTRIBUTES = msgspec.msgpack.Decoder(dict[str, msgspec.Raw])
_ARRAY = msgspec.msgpack.Decoder(tuple[list[int], memoryview])


def dump(value: Any) -> Any:
    """Plain data, which shares the arrays' memory."""
    if isinstance(value, np.ndarray):
        return [value.shape, value.reshape(-1).view(np.uint8).data]
    if hasattr(value, "__dict__"):
        return {name: dump(inner) for name, inner in vars(value).items() if not name.startswith("_")}
    return value


def restore(holder: Any, saved: memoryview | msgspec.Raw) -> None:
    """Fill a new object from its encoded `dump`."""
    for name, encoded in _ATTRIBUTES.decode(saved).items():
        blank = getattr(holder, name)
        if isinstance(blank, np.ndarray):
            shape, data = _ARRAY.decode(encoded)
            setattr(holder, name, np.frombuffer(data, blank.dtype).reshape(shape).copy())
        elif hasattr(blank, "__dict__"):
            restore(blank, encoded)
        else:
            setattr(holder, name, msgspec.msgpack.decode(encoded))
