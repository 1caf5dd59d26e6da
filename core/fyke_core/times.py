"""Times inside Fyke are integer nanoseconds since the epoch."""

from datetime import UTC, datetime, timedelta

SECOND = 1_000_000_000
HOUR = 3600 * SECOND
DAY = 24 * HOUR
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
LAST_TIME = 2**63 - 1  # in the year 2262

# An epoch number below the first bound is seconds (until the year 5138), then milli-, micro- and nanoseconds.
UNIT_BOUNDS = ((10**11, SECOND), (10**14, 1_000_000), (10**17, 1000), (10**20, 1))


def nanoseconds(time: float | str) -> int:
    """Read an epoch number or ISO 8601 text (UTC unless it names a zone). Raises ValueError."""
    if isinstance(time, str):
        if time.replace(".", "", 1).isdigit() and len(time) != len("20240131"):
            return nanoseconds(float(time) if "." in time else int(time))
        moment = datetime.fromisoformat(time)
        return (moment.replace(tzinfo=moment.tzinfo or UTC) - EPOCH) // timedelta(microseconds=1) * 1000
    for bound, unit in UNIT_BOUNDS:
        if -bound < time < bound:
            # A float resolves microseconds at best; rounding to them makes every spelling of a time equal.
            return time * unit if isinstance(time, int) else round(time * (unit / 1000)) * 1000
    raise ValueError(f"{time} is not an epoch time")
