import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from fyke import Engine
from fyke.status import examine
from fyke_core.settings import load_settings
from fyke_core.shelf import Shelf
from tests.serving.server import Server, eventually, ids, metrics_of

CHANNELS = ["itemcf", "item2vec"]
QUICK = {"FYKE_SERVE__RELOAD_SECONDS": "0.02"}


@pytest.fixture(scope="module")
def two_bundles(tmp_path_factory):
    """A folder whose catalogue has the items of both, and each bundle's version with the prefix of its items."""
    folder, prefixes = tmp_path_factory.mktemp("swaps"), {}
    for prefix, size in (("large", 2000), ("small", 12)):
        visits = [(f"{prefix}-u{user}", user, step) for user in range(size) for step in range(5)]
        events = [
            {"type": "click", "user": user, "item": f"{prefix}{(first + step) % size}" if step or first % 4 else "seed"}
            for user, first, step in visits
        ]
        with Engine(tmp_path_factory.mktemp(prefix), train={"learn_blend": False}) as apart, Engine(folder) as both:
            apart.ingest(events)
            both.ingest(events)
            version = apart.train(CHANNELS).version
            shutil.copytree(Shelf(apart.settings.data).folder / version, Shelf(folder).folder / version)
        prefixes[version] = prefix
    Shelf(folder).point_to(next(iter(prefixes)))
    return folder, prefixes


@pytest.fixture(scope="module")
def swapping_server(two_bundles):
    with Server(two_bundles[0], env=QUICK) as server:
        yield server


def test_twenty_swaps_under_load_fail_no_request_and_mix_no_bundles(two_bundles, swapping_server):
    (folder, prefixes), done, latest = two_bundles, threading.Event(), {}

    def load():
        with swapping_server.client() as client:
            while not done.is_set():
                result = client.recall(history=["seed"], channels=CHANNELS, k=50)
                assert {channel for item in result.items for channel in item.channels} == set(CHANNELS)
                assert all(item.startswith(prefixes[result.model]) for item in ids(result))
                latest["model"] = result.model

    with ThreadPoolExecutor(4) as pool:
        loads = [pool.submit(load) for _ in range(4)]
        try:
            for version in [*reversed(prefixes)] * 10:
                Shelf(folder).point_to(version)
                eventually(lambda: latest.get("model") == version or any(load.done() for load in loads))  # noqa: B023
        finally:
            done.set()
    for finished in loads:
        finished.result()
    assert swapping_server.log().count("serving bundle") == 20
    assert metrics_of(swapping_server)("fyke_channel_errors_total") == 0


def test_a_damaged_bundle_is_refused_and_the_old_one_serves(two_bundles, swapping_server):
    shelf, client = Shelf(two_bundles[0]), swapping_server.client()
    serving = client.recall().model
    damaged = shutil.copytree(shelf.folder / serving, shelf.folder / "000009-damaged")
    body = bytearray((damaged / "itemcf/keys.npy").read_bytes())
    body[-1] ^= 1
    (damaged / "itemcf/keys.npy").write_bytes(body)
    shelf.point_to(damaged.name)
    eventually(lambda: metrics_of(swapping_server)("fyke_model_refused"))
    assert client.recall(history=["seed"], channels=CHANNELS).model == serving
    findings = examine(load_settings(data=str(two_bundles[0])), swapping_server.url)
    assert [finding.part for finding in findings if finding.level == "problem"] == ["model", "server"]
    shelf.point_to(serving)
    eventually(lambda: not metrics_of(swapping_server)("fyke_model_refused"))


def test_import_and_train_reach_a_running_server(tmp_path):
    rows = [f"u{user},i{(user + step) % 20},{1_700_000_000 + step}" for user in range(40) for step in range(4)]
    (tmp_path / "clicks.csv").write_text("\n".join(["user,item,timestamp", *rows]))

    def fyke(*arguments):
        subprocess.run([sys.executable, "-m", "fyke", *arguments, "--data", "data"], cwd=tmp_path, check=True)

    with Server(tmp_path / "data", env=QUICK) as server:
        client = server.client()
        assert client.recall("u1").items == []
        fyke("import", "clicks.csv")
        eventually(lambda: metrics_of(server)("fyke_catalogue_items") == 20)  # with no request to prompt it
        assert len(client.recall("u1").items) == 16
        fyke("train", "--channels", "itemcf")
        eventually(lambda: client.recall("u1").model)
        assert client.recall("u1", channels=["itemcf"]).items
