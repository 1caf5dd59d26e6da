"""The `fyke` command. Command modules import heavy libraries inside their functions, to keep `--help` quick."""

import io
import resource
import sys

import typer

from fyke.cli import (
    dead_letters,
    demo,
    evaluate,
    exporting,
    importing,
    recall,
    recovery,
    serve,
    status,
    stream,
    training,
)
from fyke_core.errors import FykeError

MACOS_OPEN_FILES = 10_240  # it reports no hard limit, but may refuse a soft one past this

app = typer.Typer(
    help="Fyke: a streaming, real-time retrieval engine for recommenders.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command("demo")(demo.demo)
app.command("import")(importing.import_files)
app.command("serve")(serve.serve)
app.command("status")(status.status)
app.command("stream")(stream.stream)
app.command("train")(training.train)
app.command("models")(training.models)
app.command("evaluate")(evaluate.evaluate)
app.command("recall")(recall.recall)
app.command("similar")(recall.similar)
app.command("export")(exporting.export)
app.command("compact")(exporting.compact)
app.command("rebuild")(recovery.rebuild)
app.command("backup")(recovery.backup)
app.command("restore")(recovery.restore)
app.add_typer(dead_letters.commands, name="dead-letters")


def _allow_many_files() -> None:
    """A reader holds each of the log's large files open, and a server each connection. Shells allow 256 or 1,024."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    most = max(soft, MACOS_OPEN_FILES) if hard == resource.RLIM_INFINITY else hard
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, hard))


def main() -> None:
    _allow_many_files()
    if isinstance(sys.stdout, io.TextIOWrapper):  # a title that the terminal can't spell is no reason to fail
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="fyke")
    except (FykeError, OSError) as error:
        sys.exit(f"fyke: {error}")
