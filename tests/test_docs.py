"""Runs the examples of the README and the guides, each page from an empty folder, in order.

The words after a code block's language say what to do with it. Other blocks are left alone.

    sh run, python run    Run it; it must succeed. What a shell line starts with `&` lasts until the page ends.
    ... needs=FOLDER      First link this folder of the published data sets here; without them, stop at this block.
    csv file=NAME         Save it under this name.
    text output           Each line must be in what the last block printed, in order. `...` stands for any text.

Only addresses are changed: Kafka's, Redis's and the server's default ones become those of the test's own.
"""

import os
import re
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs" / "guides").glob("*.md"))]
BLOCK = re.compile(r"^```(\w+) +(.+)\n((?s:.*?))^```$", re.MULTILINE)
PATIENCE = 600  # seconds; a first run compiles the kernels


def with_own_addresses(code, port, request):
    servers = {
        r"redis://(localhost|127\.0\.0\.1):6379": lambda _: request.getfixturevalue("redis_url"),
        r"(localhost|127\.0\.0\.1):9092": lambda _: request.getfixturevalue("kafka_address"),
        r"\b8700\b": lambda _: str(port),
    }
    for default, own in servers.items():
        code = re.sub(default, own, code)
    return code


def run(language, code, folder, environment, stack):
    command = ["bash", "-euo", "pipefail", "-c", code] if language == "sh" else [sys.executable, "-c", code]
    with (folder.parent / "printed").open("a+") as printed:
        start = printed.tell()
        process = subprocess.Popen(
            command,
            cwd=folder,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=printed,
            stderr=printed,
            process_group=0,
        )
        stack.callback(end_group, process.pid)
        with suppress(subprocess.TimeoutExpired):
            process.wait(PATIENCE)
        printed.seek(start)
        output = printed.read()
    assert process.returncode == 0, f"this example failed:\n{code}\n{output}"
    return output


def end_group(leader):
    with suppress(ProcessLookupError):
        os.killpg(leader, signal.SIGKILL)


def check_output(expected, output):
    remaining = " ".join(output.split())
    for piece in re.split(r"\n|\.\.\.", expected):
        if piece := " ".join(piece.split()):
            _, found, remaining = remaining.partition(piece)
            assert found, f"{piece!r} is missing, or out of order, in:\n{output}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_the_examples_work_as_written(page, tmp_path, request):
    blocks = BLOCK.findall(page.read_text("utf-8"))
    assert any("run" in words.split() for _, words, _ in blocks), "the page has no example marked `run`"
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    (folder := tmp_path / "empty").mkdir()
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    environment, output = os.environ | {"PATH": path, "FYKE_SERVE__PORT": str(port), "TMPDIR": str(tmp_path)}, ""
    with ExitStack() as stack:
        for language, words, written in blocks:
            marks = {name: value for name, _, value in (word.partition("=") for word in words.split())}
            code = with_own_addresses(written, port, request)
            if "needs" in marks and not (link := folder / marks["needs"]).exists():
                link.symlink_to(request.getfixturevalue("shared_data") / "as-published" / marks["needs"])
            if "file" in marks:
                (folder / marks["file"]).write_text(code, "utf-8")
            elif "run" in marks:
                output = run(language, code, folder, environment, stack)
            else:
                assert "output" in marks, f"unknown mark on a code block: {words}"
                check_output(code, output)
