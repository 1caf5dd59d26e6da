"""Event time with idle gaps capped, so that a quiet spell or an old log doesn't make everything stale."""

import numpy as np

from fyke_core.kernels import kernel
from fyke_core.times import HOUR, SECOND

LONGEST_GAP = 6 * HOUR


class EventClock:
    """Maps event times to active seconds: those that pass at most `LONGEST_GAP` after some action."""

    def __init__(self) -> None:
        self.newest = -1  # nanoseconds, of the latest action
        self.now = 0.0  # the same moment in active seconds
        # Corners of the map. Before the first and after the last, it runs at full speed.
        self.corner_times = np.zeros(1)
        self.corner_skips = np.zeros(1)  # idle seconds skipped until then

    def advance(self, times: np.ndarray) -> None:
        """Move on to the last of these sorted times."""
        last = int(times[-1])
        if last <= self.newest:
            return
        start = self.newest if self.newest >= 0 else int(times[0])
        if last - start > LONGEST_GAP:
            steps = np.concatenate(([start], times[times > start]))
            gaps = np.flatnonzero(np.diff(steps) > LONGEST_GAP)
            edges = np.column_stack((steps[gaps] + LONGEST_GAP, steps[gaps + 1])) / SECOND
            skips = np.column_stack((np.zeros(len(gaps)), edges[:, 1] - edges[:, 0]))
            self.corner_times = np.concatenate((self.corner_times, edges.ravel()))
            self.corner_skips = np.concatenate((self.corner_skips, self.corner_skips[-1] + skips.ravel().cumsum()))
        self.newest, self.now = last, last / SECOND - float(self.corner_skips[-1])

    def active(self, times: np.ndarray) -> np.ndarray:
        """Nanosecond times as active seconds."""
        return active_seconds(self.corner_times, self.corner_skips, times)

    def time_before(self, age: float) -> int:
        """The event time that lies `age` active seconds before the newest action."""
        wanted = self.now - age
        return int((wanted + np.interp(wanted, self.corner_times - self.corner_skips, self.corner_skips)) * SECOND)


@kernel
def active_seconds(corner_times: np.ndarray, corner_skips: np.ndarray, times: np.ndarray) -> np.ndarray:
    seconds = times / SECOND
    for i in range(len(times) if len(corner_times) > 1 else 0):
        before, after = 0, len(corner_times)  # Numba's `np.interp` takes seconds to compile
        while after - before > 1:
            middle = (before + after) // 2
            before, after = (middle, after) if corner_times[middle] <= seconds[i] else (before, middle)
        is_idle = before % 2  # corners come in pairs, after the first
        seconds[i] = (corner_times[before] if is_idle else seconds[i]) - corner_skips[before]
    return seconds
