"""`fyke status`."""

from typing import Annotated

from typer import Exit, Option

from fyke.cli.common import Config, Data, Kafka, Redis, settings_of


def status(
    url: Annotated[
        str | None, Option("--url", metavar="URL", help="The server to check [default: that of the settings]")
    ] = None,
    json: Annotated[bool, Option("--json", help="Print the findings as JSON")] = False,
    data: Data = None,
    kafka: Kafka = None,
    redis: Redis = None,
    config: Config = None,
) -> None:
    """Say what is unreachable, lagging or stale. Exits with 1 if anything is."""
    import msgspec

    from fyke.cli.tables import print_table
    from fyke.status import examine

    findings = examine(settings_of(config, data, kafka, redis), url)
    if json:
        print(msgspec.json.encode(findings).decode())
    else:
        print_table(("part", "", "found", "what to do"), map(msgspec.structs.astuple, findings))
    if any(finding.level == "problem" for finding in findings):
        raise Exit(1)
