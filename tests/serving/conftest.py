"""Servers that the tests share. A test that writes uses users and items of its own."""

import shutil
from pathlib import Path

import pytest

from fyke import Engine
from fyke.demo.world import World
from tests.serving.server import Server

SETTINGS = """
[scenarios.home]
split = { plain = 1, live = 1 }

[scenarios.plain]
channels = ["itemcf"]

[scenarios.live]
channels = ["covisit", "trending"]
"""
KEYS = {"api": "all-s3cret", "recall": "recall-s3cret", "events": "events-s3cret", "console": "console-s3cret"}


@pytest.fixture(scope="session")
def trained_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    (folder / "fyke.toml").write_text(SETTINGS)
    with Engine(folder, train={"learn_blend": False}) as engine:
        engine.load(World(items=400, users=200).rows(6000))
        engine.train(["itemcf"])
    return folder


@pytest.fixture(scope="session")
def served_folder(trained_folder, tmp_path_factory):
    return Path(shutil.copytree(trained_folder, tmp_path_factory.mktemp("served") / "data"))


@pytest.fixture(scope="session")
def server(served_folder):
    """One worker, with no keys."""
    with Server(served_folder, "--grpc-port", 0, "--config", served_folder / "fyke.toml") as server:
        yield server


@pytest.fixture(scope="session")
def engine(server, served_folder):
    """On the same folder as `server`."""
    with Engine(served_folder, config=served_folder / "fyke.toml") as engine:
        yield engine


@pytest.fixture(scope="session")
def keys():
    return KEYS


@pytest.fixture(scope="session")
def keyed_server(trained_folder, tmp_path_factory):
    """Two workers, with a key for each role."""
    folder = shutil.copytree(trained_folder, tmp_path_factory.mktemp("keyed") / "data")
    env = {f"FYKE_SERVE__{role.upper()}_KEY": key for role, key in KEYS.items()}
    with Server(folder, "--grpc-port", 0, "--workers", 2, env=env) as server:
        yield server
