"""Where state lives: Redis, or SQLite in embedded mode."""

from pathlib import Path

from fyke_core.settings import Settings
from fyke_core.stores.base import Store


def open_store(settings: Settings, timeout: float = 30) -> Store:
    """The store that the settings name. `timeout` is how many seconds Redis gets to answer."""
    if settings.redis:
        from fyke_core.stores.redis import RedisStore

        return RedisStore(settings.redis, settings.redis_prefix, timeout)
    from fyke_core.stores.sqlite import SqliteStore

    return SqliteStore(Path(settings.data))
