"""Where state lives: Redis, Redis Cluster, or SQLite in embedded mode."""

from pathlib import Path
from typing import TYPE_CHECKING

from fyke_core.errors import BadInput
from fyke_core.settings import Settings
from fyke_core.stores.base import Store

if TYPE_CHECKING:
    from fyke_core.stores.redis import RedisStore

NEEDS_REDIS = "with --kafka, state lives in Redis: give --redis URL too"


def open_store(settings: Settings, timeout: float = 30) -> Store:
    """The store that the settings name. `timeout` is how many seconds Redis gets to answer."""
    if settings.redis:
        return open_redis(settings.redis, settings.redis_prefix, timeout)
    if settings.kafka:
        raise BadInput(NEEDS_REDIS)
    from fyke_core.stores.sqlite import SqliteStore

    return SqliteStore(Path(settings.data))


def open_redis(url: str, prefix: str, timeout: float) -> RedisStore:
    from fyke_core.stores.cluster import ClusterStore
    from fyke_core.stores.links import CLUSTER_SCHEME, Cluster, Server
    from fyke_core.stores.redis import RedisStore

    if CLUSTER_SCHEME in url:
        return ClusterStore(Cluster(url, timeout), prefix)
    return RedisStore(Server(url, timeout), prefix)
