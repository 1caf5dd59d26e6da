"""Runs a Ray cluster of two one-core nodes on loopback: `python ray_nodes.py PORT`, with `ENVIRONMENT` set."""

import os
import signal
import sys
from pathlib import Path

ENVIRONMENT = {
    # On any system. Otherwise Ray swaps loopback for the address that it finds by aiming a socket at a public one.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_AUTH_MODE": "disabled",
}


def main(port):
    assert ENVIRONMENT.items() <= os.environ.items()
    os.environ["RAY_TMPDIR"] = str(Path.cwd())
    from ray._private.node import Node
    from ray.cluster_utils import Cluster

    # Even with the dashboard and statistics off, that process asks cloud metadata services and reports the opt-out.
    assert Node.start_api_server
    Node.start_api_server = lambda *_, **__: None
    cluster, each = Cluster(enable_token_auth=False), {"node_ip_address": "127.0.0.1", "include_log_monitor": False}
    cluster.add_node(gcs_server_port=port, include_dashboard=False, no_monitor=True, **each)
    cluster.add_node(**each)
    Path("ready").touch()
    signal.pause()


if __name__ == "__main__":
    main(int(sys.argv[1]))
