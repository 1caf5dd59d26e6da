"""Fixtures for all tests. The servers are shared by the whole session, so each test uses prefixes of its own."""

import os
import uuid
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

import fyke_offline  # noqa: F401 (sets how threads wait, before any test loads torch)
from tests.faults.feed import Feed
from tests.faults.harness import clean_outcome
from tests.seaweed import SeaweedFS
from tests.services import Kafka, NotInstalled, Redis, RedisCluster


@contextmanager
def running(service):
    """A started service. Where it can't be had, the test is skipped, or in CI fails."""
    with ExitStack() as stack:
        try:
            stack.enter_context(service)
        except NotInstalled as error:
            give_up = pytest.fail if os.environ.get("CI") else pytest.skip
            give_up(f"NOT TESTED on {type(service).__name__}: {error}")
        yield service


@pytest.fixture(scope="session")
def redis_url():
    with running(Redis()) as redis:
        yield redis.url


@pytest.fixture(scope="session")
def redis_cluster_url():
    with running(RedisCluster()) as cluster:
        yield cluster.url


@pytest.fixture(scope="session")
def kafka_address():
    with running(Kafka()) as kafka:
        yield kafka.address


@pytest.fixture(scope="session")
def seaweed():
    with running(SeaweedFS()) as store:
        yield store


@pytest.fixture
def bucket(seaweed, tmp_path, monkeypatch):
    """An empty s3:// URL. This process, and those that it starts, can reach that store and no other."""
    for name in [name for name in os.environ if name.startswith(("AWS_", "FSSPEC_"))]:
        monkeypatch.delenv(name)
    for name, value in (seaweed.variables() | {"XDG_CACHE_HOME": str(tmp_path / "cache")}).items():
        monkeypatch.setenv(name, value)
    return f"{seaweed.url}/{uuid.uuid4().hex[:8]}"


@pytest.fixture(params=["folder", "bucket"])
def data(request, tmp_path):
    """The `data` setting, of each kind."""
    return request.getfixturevalue("bucket") if request.param == "bucket" else str(tmp_path / "data")


@pytest.fixture(scope="session")
def shared_data():
    """The folder of public research data sets, which can't be shipped with the project."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip(f"NOT TESTED on real data: there is no {folder}")
    return folder


@pytest.fixture(scope="module")
def feed():
    return Feed(seed=0, size=3000)


@pytest.fixture(scope="module")
def clean(feed, tmp_path_factory):
    return clean_outcome(tmp_path_factory.mktemp("clean"), feed)


@pytest.fixture(scope="session", autouse=True)
def _no_outside_settings():
    """A developer's own FYKE_* variables would point tests at their servers."""
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("FYKE_")]:
            patch.delenv(name)
        yield
