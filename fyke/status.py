"""Looks at each part of an installation, and says what to do about those that are unwell."""

import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Literal

import httpx
import msgspec

from fyke_core.api import Problem
from fyke_core.errors import BadInput, FykeError, Unavailable
from fyke_core.log import Log
from fyke_core.messages import redacted
from fyke_core.settings import Settings
from fyke_core.shelf import Shelf
from fyke_core.stores import open_store
from fyke_core.stores.base import START, Position, number_of

PATIENCE_SECONDS = 3
LAGGING_RECORDS = 100_000
STALE_INTERVALS = 3  # of `train.every_minutes`


class Finding(msgspec.Struct):
    part: str
    level: Literal["ok", "note", "problem"]
    found: str
    advice: str = ""


class _Bundle(msgspec.Struct):
    version: str
    state: str


class _Overview(msgspec.Struct):
    """The part of the console's that is read here."""

    unready: str | None
    bundles: list[_Bundle]


def examine(settings: Settings, url: str | None = None) -> list[Finding]:
    """`url` is a server that must be up. Without one, the settings' address is tried."""
    checks: list[tuple[str, Callable[[Settings], Iterator[Finding]], str]] = [
        ("state", _state, "Start Redis, or correct --redis." if settings.redis else "Check the disk under --data."),
        ("kafka", _kafka, "Start Kafka, or correct --kafka and [stream.security]."),
        ("model", _model, "Run `fyke train`, or `fyke models --rollback`."),
        ("server", lambda settings: _server(settings, url), "Check --url."),
    ]
    findings = []
    for part, check, advice in checks:
        try:
            for finding in check(settings):
                findings.append(finding)
        except (FykeError, OSError, httpx.InvalidURL) as error:
            findings.append(Finding(part, "problem", redacted(str(error)), advice))
    return findings


def _head(settings: Settings) -> Position:
    store = open_store(settings, PATIENCE_SECONDS)
    try:
        return store.read(()).head
    finally:
        store.close()


def _state(settings: Settings) -> Iterator[Finding]:
    if not settings.redis and not Path(settings.data).is_dir():
        yield Finding("state", "problem", f"there is no folder {settings.data}", "Correct --data, or `fyke import`.")
    elif (head := _head(settings)) == START:
        yield Finding("state", "note", "empty", "Load history with `fyke import`, or send events.")
    else:
        yield Finding("state", "ok", f"{'Redis' if settings.redis else 'SQLite'}, at change {number_of(head):,}")


def _kafka(settings: Settings) -> Iterator[Finding]:
    if not settings.kafka:
        return
    from fyke_stream.monitor import consumer_lag, dead_letters

    lag, unarchived = consumer_lag(settings).values()
    found = f"{lag:,} records to apply, {unarchived:,} to archive"
    if lag and _is_stalled(settings, lambda: next(iter(consumer_lag(settings).values())) < lag):
        yield Finding("kafka", "problem", f"{found}, and none is being applied", "Start `fyke stream`; read its log.")
    elif max(lag, unarchived) > LAGGING_RECORDS:
        yield Finding("kafka", "problem", found, "Run more `fyke stream` workers, up to one for each partition.")
    else:
        yield Finding("kafka", "ok", found)
    waiting, newest = dead_letters(settings, 1)
    if newest:
        found = f"{waiting:,} waiting; the newest: {newest[0].reason}"
        yield Finding("dead letters", "note", found, "Fix the producer; `fyke dead-letters` lists and replays them.")


def _is_stalled(settings: Settings, has_lag_fallen: Callable[[], bool]) -> bool:
    try:
        before = _head(settings)
        time.sleep(PATIENCE_SECONDS)
        return _head(settings) == before and not has_lag_fallen()
    except FykeError:
        return True


def _model(settings: Settings) -> Iterator[Finding]:
    shelf = Shelf(settings.data)
    try:
        version = shelf.current()
    except (BadInput, Unavailable) as error:
        yield Finding("storage", "problem", str(error), "Correct --data, or the store's endpoint and credentials.")
        return
    if not version:
        yield Finding("model", "note", "no bundle, so only the live channels answer", "Run `fyke train`.")
        return
    manifest = shelf.bundle(version).manifest
    minutes = (time.time() - max(part.built for part in manifest.parts.values())) / 60
    unseen = max(Log(settings.data).rows() - manifest.log_rows, 0)
    found = f"{version}, built {minutes:,.0f} minutes ago; {unseen:,} events logged since"
    if unseen and minutes > STALE_INTERVALS * settings.train.every_minutes:
        yield Finding("model", "problem", f"stale: {found}", "Keep `fyke train --every MINUTES` running; read its log.")
    else:
        yield Finding("model", "ok", found)


def _server(settings: Settings, url: str | None) -> Iterator[Finding]:
    address = (url or settings.serve.url()).rstrip("/")
    headers = {"x-api-key": next(iter(settings.serve.given_keys), "")}
    try:
        response = httpx.get(f"{address}/console/overview", headers=headers, timeout=PATIENCE_SECONDS)
        answer = msgspec.json.decode(response.content, type=_Overview if response.is_success else Problem)
    except httpx.HTTPError, ValueError, RecursionError:
        answer = None
    if answer is None or response.status_code == httpx.codes.NOT_FOUND:
        found = f"Fyke doesn't answer at {redacted(address)}"
        yield Finding("server", "problem" if url else "note", found, "Start `fyke serve`, or give its --url.")
        return
    if isinstance(answer, Problem):
        yield Finding("server", "problem", answer.error, "Check --url, and set FYKE_SERVE__API_KEY.")
        return
    states = {bundle.state: bundle.version for bundle in answer.bundles}
    if answer.unready:
        yield Finding("server", "problem", f"not ready: {answer.unready}", "It recovers once the store answers.")
    elif "refused" in states:
        advice = "Its log says why. Run `fyke train`, or `fyke models --rollback`."
        yield Finding("server", "problem", f"refused bundle {states['refused']}", advice)
    else:
        yield Finding("server", "ok", f"ready at {redacted(address)}, serving {states.get('serving', 'no bundle')}")
