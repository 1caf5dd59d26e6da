import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import httpx
import pytest

from fyke.demo.world import World
from tests.serving.server import Server, children_of, eventually, is_running

HEAVY = {"numpy", "numba", "torch", "faust", "polars", "uvicorn", "grpc", "redis", "onnxruntime"}


def fyke(*arguments, **env):
    command = [sys.executable, "-m", "fyke", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | env, timeout=120)


@pytest.mark.parametrize(
    ("arguments", "heavy"),
    [(["-m", "fyke", "--help"], {*HEAVY, "httpx", "kafka"}), (["-c", "from fyke import Client, AsyncClient"], HEAVY)],
)
def test_light_entries_import_nothing_heavy(arguments, heavy):
    run = subprocess.run([sys.executable, "-X", "importtime", *arguments], capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip().partition(".")[0] for line in run.stderr.splitlines()}
    assert "fyke" in imported
    assert imported & heavy == set()


def test_no_kernel_is_left_for_the_first_requests(trained_folder, tmp_path):
    env = {"FYKE_PLUGINS": '["tests.serving.kernel_spy"]', "PYTHONPATH": str(Path(__file__).parents[2])}
    with Server(shutil.copytree(trained_folder, tmp_path / "data"), env=env) as server:
        at_start, client = server.log(), server.client()
        assert "kernel" in at_start
        client.ingest(World(items=400, users=200).traffic(200, debuts=0.05))
        for user in ("u1", "u2", "unknown"):
            client.recall(user, mark_exposed=True)
            client.recall(user, 300, explain=True, history=["i1"], filter={"minutes": {"lt": 9}}, caps={"author": 1})
        client.similar("i1", explain=True)
        assert server.log() == at_start


def test_mistakes_at_the_start_are_one_message(server, tmp_path):
    port = server.url.rpartition(":")[2]
    for flags, env, cause in [
        (["--host", "0.0.0.0"], {}, "needs an API key"),
        (["--port", port], {}, "already in use"),
        (["--port", port, "--workers", 2], {}, "already in use"),
        (["--port", 0, "--workers", 0], {}, "serve.workers"),
        (["--port", 0], {"FYKE_SERVE__API_KEY": "two words"}, "serve.api_key"),
        (["--port", 0, "--workers", 2], {"FYKE_PLUGINS": '["missing"]'}, "plugin `missing`"),
    ]:
        run = fyke("serve", "--data", tmp_path, "--no-train", *flags, **env)
        assert (run.returncode, run.stdout, run.stderr.count("\n")) == (1, "", 1)
        assert cause in run.stderr


def descendants(pid):
    return [found for child in children_of(pid) for found in (child, *descendants(child))]


def test_a_dead_worker_is_replaced_and_nothing_outlives_a_killed_server(tmp_path):
    with Server(tmp_path, "--workers", 2, train=True) as server:

        def described():
            """The niceness and command of each process under the server."""
            return {
                pid: subprocess.getoutput(f"ps -ww -o ni=,args= -p {pid}") for pid in descendants(server.process.pid)
            }

        eventually(lambda: any(line.split()[:1] == ["19"] and "fyke train" in line for line in described().values()))
        victim = next(pid for pid, line in described().items() if "fyke serve" in line)
        os.kill(victim, signal.SIGKILL)
        eventually(lambda: sum("fyke serve" in line for pid, line in described().items() if pid != victim) == 2)
        assert httpx.post(f"{server.url}/v1/recall", json={}).status_code == 200
        family = described()
        server.process.kill()
        eventually(lambda: not any(map(is_running, family)))


def test_sigterm_ends_the_server_cleanly_and_what_it_accepted_stays(tmp_path):
    with Server(tmp_path, "--grpc-port", 0) as server:
        server.client().ingest({"type": "click", "user": "u", "item": "i"})
    assert (server.process.returncode, server.log()) == (0, "")
    assert [item["id"] for item in json.loads(fyke("recall", "v", "--json", "--data", tmp_path).stdout)["items"]] == [
        "i"
    ]


def test_status(keyed_server, keys, trained_folder, tmp_path):
    flags = ("status", "--url", keyed_server.url, "--data")
    well = fyke(*flags, trained_folder, "--json", FYKE_SERVE__CONSOLE_KEY=keys["console"])
    assert well.returncode == 0
    assert {found["part"]: found["level"] for found in json.loads(well.stdout)} == {
        "state": "ok",
        "model": "ok",
        "server": "ok",
    }
    unwell = fyke(*flags, tmp_path / "typo")
    assert unwell.returncode == 1
    assert all(words in unwell.stdout for words in ("there is no folder", "fyke train", "FYKE_SERVE__API_KEY"))
    assert not (tmp_path / "typo").exists()
