import pytest

from tests.cluster import Cluster


@pytest.fixture
def cluster(tmp_path, kafka_address, redis_url):
    """An installation with nothing running yet."""
    with Cluster(tmp_path, kafka_address, redis_url) as cluster:
        yield cluster
