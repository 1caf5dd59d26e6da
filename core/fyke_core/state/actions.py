"""How a history entry names its action: its mark is 15 bits of the name's hash and 16 bits of the event's `id`."""

import numpy as np

from fyke_core.errors import BadInput
from fyke_core.ids import key_of
from fyke_core.settings import Settings

CODES = 1 << 15


class Actions:
    """The settings' actions, as tables by code. An action that left the settings has no weight, and still consumes."""

    def __init__(self, settings: Settings) -> None:
        self.weights = np.zeros(CODES, np.float32)
        self.consumes = np.ones(CODES, np.bool_)
        self.names: dict[int, str] = {}
        self.marks: dict[str, int] = {}
        for name, action in settings.actions.items():
            code = key_of(name) % CODES
            if self.names.setdefault(code, name) != name:
                raise BadInput(f"actions `{name}` and `{self.names[code]}` share a hash: rename one of them")
            self.weights[code], self.consumes[code], self.marks[name] = action.weight, action.consumes, code << 16


def id_tag(event_id: str) -> int:
    """The low bits of a mark. Never zero, which stands for an event with no `id`."""
    return key_of(event_id) % 0xFFFF + 1
