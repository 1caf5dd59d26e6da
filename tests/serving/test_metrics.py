import json
import re
import time
from pathlib import Path

import httpx
import pytest
import yaml
from prometheus_client import generate_latest
from prometheus_client.parser import text_string_to_metric_families

import fyke_stream.kafka.metrics  # noqa: F401 (registers the stream worker's metrics)
from fyke_serving.console.timeline import quantile
from fyke_serving.service.metrics import BOUNDS
from tests.serving.server import eventually, metrics_of

ROOT = Path(__file__).parents[2]


def test_counts_are_exact_and_never_fall_whichever_worker_is_asked(keyed_server, keys):
    def counted():
        metric = metrics_of(keyed_server, keys["recall"])
        total = metric("fyke_requests_total", route="similar", status="200")
        assert total <= metric("fyke_request_duration_seconds_count", route="similar")
        return total, metric("fyke_workers_ready")

    time.sleep(2)  # workers publish once a second, and earlier tests have made requests
    seen, workers = [counted()[0]], set()
    for _ in range(20):
        with keyed_server.client(keys["recall"]) as client:
            workers.add(client.similar("i1").request_id.partition("-")[0])
        seen.append(counted()[0])
    assert seen == sorted(seen)
    assert len(workers) == 2
    eventually(lambda: counted() == (seen[0] + 20, 2))


def test_click_through_is_joined_on_request_id(server):
    client, before = server.client(), metrics_of(server)
    result = client.recall("u20", 10, scenario="plain")
    client.ingest({"type": "click", "user": "u20", "item": result.items[0].id, "request_id": result.request_id})
    client.ingest({"type": "click", "user": "u20", "item": result.items[1].id})
    client.recall("u20", 5, scenario="plain")
    after = metrics_of(server)
    for name, gain in (("fyke_clicks_total", 1), ("fyke_items_served_total", 15)):
        for labels in ({"variant": "plain", "channel": "all"}, {"variant": "plain", "channel": "itemcf"}):
            assert after(name, **labels) - before(name, **labels) == gain


def test_quantiles_interpolate_within_a_bucket():
    counts = [0.0] * len(BOUNDS)
    assert quantile(counts, 0.5) is None
    counts[BOUNDS.index(0.001)], counts[-1] = 100, 25
    assert quantile(counts, 0.4) == pytest.approx(0.00075)
    assert quantile(counts, 0.99) == 10


def test_the_dashboard_alerts_and_docs_name_only_metrics_that_exist(server):
    exposed = httpx.get(f"{server.url}/metrics").text + generate_latest().decode()
    suffixes = {"counter": ["_total"], "gauge": [""], "histogram": ["", "_bucket", "_sum", "_count"]}
    known = {f.name + end for f in text_string_to_metric_families(exposed) for end in suffixes.get(f.type, [])}
    panels = json.loads((ROOT / "deploy/grafana-dashboard.json").read_text())["panels"]
    groups = yaml.safe_load((ROOT / "deploy/alerts.yml").read_text())["groups"]
    for texts in (
        [target["expr"] for panel in panels for target in panel["targets"]],
        [rule["expr"] for group in groups for rule in group["rules"]],
        re.findall(r"^\| `fyke_\w+", (ROOT / "docs/monitoring.md").read_text(), re.MULTILINE),
    ):
        named = set(re.findall(r"fyke_\w+", " ".join(texts)))
        assert len(named) > 10
        assert named - known == set()
