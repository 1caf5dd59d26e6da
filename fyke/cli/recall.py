"""`fyke recall` and `fyke similar`."""

from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from fyke.cli.common import Config, Data, Kafka, Redis, engine_of

if TYPE_CHECKING:
    from fyke_core.api import Result

DEFAULT_K = 10
Count = Annotated[int, Option("-k", help="How many items")]
Channels = Annotated[str | None, Option(metavar="A,B", help="Just these channels")]
Scenario = Annotated[str | None, Option(metavar="NAME", help="A scenario from the settings")]
Json = Annotated[bool, Option("--json", help="Print the response as JSON")]


def recall(
    user: Annotated[str, Argument(help="The user's ID")],
    k: Count = DEFAULT_K,
    channels: Channels = None,
    scenario: Scenario = None,
    json: Json = False,
    data: Data = None,
    kafka: Kafka = None,
    redis: Redis = None,
    config: Config = None,
) -> None:
    """Print one user's recall."""
    with engine_of(config, data, kafka, redis) as engine:
        _show(engine.recall(user, k, **_options(channels, scenario, json)), json)


def similar(
    item: Annotated[str, Argument(help="The item's ID")],
    k: Count = DEFAULT_K,
    channels: Channels = None,
    scenario: Scenario = None,
    json: Json = False,
    data: Data = None,
    kafka: Kafka = None,
    redis: Redis = None,
    config: Config = None,
) -> None:
    """Print the items most like one item."""
    with engine_of(config, data, kafka, redis) as engine:
        _show(engine.similar(item, k, **_options(channels, scenario, json)), json)


def channel_list(channels: str | None) -> list[str] | None:
    return [name.strip() for name in channels.split(",")] if channels else None


def _options(channels: str | None, scenario: str | None, json: bool) -> dict[str, Any]:
    return {"channels": channel_list(channels), "scenario": scenario, "fields": None if json else ["title"]}


def _show(result: Result, json: bool) -> None:
    import msgspec

    from fyke.cli.tables import print_table

    if json:
        print(msgspec.json.encode(result).decode())
    elif not result.items:
        print("No items. Load some with `fyke import`, or send events.")
    else:
        rows = [
            (str(rank), item.id, (item.fields or {}).get("title", ""), f"{item.score:.4g}", ", ".join(item.channels))
            for rank, item in enumerate(result.items, 1)
        ]
        print_table(("#", "item", "title", "score", "channels"), rows)
