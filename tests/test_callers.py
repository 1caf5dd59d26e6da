"""`fyke status` and the client, given something other than a Fyke server and its key."""

import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

import fyke
from fyke.status import examine
from fyke_core.settings import Settings


@pytest.fixture(scope="module")
def stranger():
    """Another service, which answers whatever its `reply` is set to."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(server.reply[0])
            self.end_headers()
            self.wfile.write(server.reply[1])

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("status", [200, 404, 500])
@pytest.mark.parametrize("body", [b"[]", b"null", b"{}", b'{"unready": null, "bundles": [1]}', b"<p>", b"\xff"])
def test_status_does_not_take_another_service_for_fyke(stranger, tmp_path, status, body):
    stranger.reply, url = (status, body), f"http://127.0.0.1:{stranger.server_port}"
    server = examine(Settings(data=str(tmp_path)), url)[-1]
    assert (server.part, server.level, server.found) == ("server", "problem", f"Fyke doesn't answer at {url}")


@pytest.mark.parametrize("url", ["http://", "http://127.0.0.1:port", "http://[::1"])
def test_a_malformed_address_is_explained(url):
    with pytest.raises(fyke.BadInput, match="must be a URL"):
        fyke.Client(url)


@pytest.mark.parametrize("key", ["s3cret\nsecond line", "s3cret-é"])
def test_a_malformed_key_is_refused_without_being_shown(key):
    with pytest.raises(fyke.BadInput, match="API key") as refusal:
        fyke.Client(api_key=key)
    assert "s3cret" not in str(refusal.value)


def test_status_loads_no_kernels():
    code = "import sys, fyke.cli, fyke.status; print({'torch', 'faust', 'numba'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
