"""Flags that all commands take."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from fyke_core.errors import BadInput

if TYPE_CHECKING:
    from fyke.engine import Engine
    from fyke_core.settings import Settings

Data = Annotated[
    str | None, Option(metavar="DIR", help="For the log, bundles and embedded state; or an s3:// URL [default: data]")
]
Kafka = Annotated[str | None, Option(metavar="HOST:PORT", help="Kafka brokers, to leave embedded mode")]
Redis = Annotated[str | None, Option(metavar="URL", help="Redis, to leave embedded mode")]
Config = Annotated[str | None, Option(metavar="FILE", help="Settings file [default: fyke.toml, if there is one]")]


def settings_of(config: str | None, data: str | None, kafka: str | None, redis: str | None, **more: Any) -> Settings:
    from fyke_core.settings import load_settings

    return load_settings(config, data=data, kafka=kafka, redis=redis, **more)


def existing_engine_of(config: str | None, data: str | None, kafka: str | None, redis: str | None) -> Engine:
    """For commands that would otherwise make a mistyped folder, and report success on it."""
    from fyke.engine import Engine

    settings = settings_of(config, data, kafka, redis)
    if not settings.redis and not Path(settings.data).is_dir():
        raise BadInput(f"there is no folder {settings.data}: correct --data, or `fyke import` something")
    return Engine(settings=settings)


def engine_of(config: str | None, data: str | None, kafka: str | None, redis: str | None, **more: Any) -> Engine:
    from fyke.engine import Engine

    return Engine(settings=settings_of(config, data, kafka, redis, **more))
