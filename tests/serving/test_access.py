import json
import subprocess
import sys

import httpx
import pytest

from fyke import FykeError
from fyke_core.errors import BadInput
from fyke_core.options.serve import ServeOptions
from fyke_serving.service.access import Access
from tests.serving.server import ids

CALLS = {
    "/v1/recall": ({}, {"api", "recall"}),
    "/v1/recall/batch": ({"requests": []}, {"api", "recall"}),
    "/v1/similar": ({"item": "i1"}, {"api", "recall"}),
    "/v1/events": ([], {"api", "events"}),
    "/console/user": ({"user": "u1"}, {"api", "console"}),
    "/console/feed": ({"user": "u1"}, {"api", "console"}),
    "/console/overview": (None, {"api", "recall", "events", "console"}),
    "/metrics": (None, {"api", "recall", "events", "console"}),
}


def status(server, path, **headers):
    body = CALLS.get(path, [None])[0]
    return httpx.request("GET" if body is None else "POST", server.url + path, json=body, headers=headers).status_code


@pytest.mark.parametrize("path", CALLS)
def test_each_key_opens_only_its_own_routes(keyed_server, keys, path):
    assert status(keyed_server, path) == status(keyed_server, path, authorization="Bearer wrong") == 401
    for role, key in keys.items():
        assert status(keyed_server, path, authorization=f"Bearer {key}") == (200 if role in CALLS[path][1] else 403)


def test_dead_letters_are_user_data(keyed_server, keys):
    assert status(keyed_server, "/console/dead-letters", authorization=f"Bearer {keys['recall']}") == 403


def test_probes_and_the_consoles_files_need_no_key(keyed_server):
    for path in ("/healthz", "/readyz", "/openapi.json", "/", "/console/main.js"):
        assert status(keyed_server, path, host="fyke.example") == 200


def test_the_client_names_a_missing_key(keyed_server, keys):
    with pytest.raises(FykeError, match="API key"):
        keyed_server.client().recall("u1")
    assert ids(keyed_server.client(keys["recall"]).recall("u1"))


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "192.0.2.1", "fyke.example"])
def test_any_address_but_loopback_needs_a_key(host):
    with pytest.raises(BadInput, match="needs an API key"):
        Access(ServeOptions(host=host))
    assert Access(ServeOptions(host=host, api_key="key")).has_keys


@pytest.mark.parametrize("path", CALLS)
def test_with_no_key_other_origins_are_refused(server, path):
    port = server.url.rpartition(":")[2]
    assert status(server, path) == status(server, path, origin=server.url) == 200
    assert status(server, path, host=f"localhost:{port}", origin=f"http://localhost:{port}") == 200
    for origin in ("https://other.example", "null", "http://127.0.0.1:1"):
        assert status(server, path, origin=origin) == 403
    for name in ("other.example", "localhost.other.example", "127.0.0.1.other.example"):  # after DNS rebinding
        assert status(server, path, host=f"{name}:{port}") == 403


def test_a_form_encoded_body_works_as_curl_sends_it(server):
    headers = {"content-type": "application/x-www-form-urlencoded"}
    assert httpx.post(f"{server.url}/v1/recall", content=b'{"k": 1}', headers=headers).json()["items"]


def test_logs_are_json_lines_without_secrets():
    script = """
import logging
from fyke_core.messages import configure_logging
configure_logging(['k"ey', None])
try:
    raise ValueError("rediss://me:p@ss@host:1/0 and redis://host?password=word")
except ValueError:
    logging.getLogger("fyke.x").exception("with %s", 'k"ey', extra={"offset": 7, "url": "redis://:pass@host"})
"""
    line = json.loads(subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr)
    assert (line["level"], line["logger"], line["message"], line["offset"]) == ("error", "fyke.x", "with ***", 7)
    assert line["url"] == "redis://:***@host"
    assert line["exception"].endswith("rediss://me:***@host:1/0 and redis://host?password=***")
