"""SeaweedFS, a real S3-compatible server, on loopback."""

import fcntl
import importlib.util
import json
import os
import secrets
import shutil
import subprocess
from pathlib import Path

import httpx

from tests.services import CACHE, NotInstalled, Service, free_port, is_listening, program

VERSION = "4.18"
BUCKET = "fyke"


def weed():
    """The server's program, which micromamba fetches on first use."""
    folder = CACHE / f"seaweedfs-{VERSION}"
    CACHE.mkdir(exist_ok=True)
    with (CACHE / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "bin" / "weed").exists():
            shutil.rmtree(folder, ignore_errors=True)
            source = ["--override-channels", "--channel", "conda-forge", f"seaweedfs={VERSION}"]
            command = [program("micromamba"), "create", "--yes", "--quiet", "--prefix", folder, *source]
            fetched = subprocess.run(command, capture_output=True, text=True)
            if fetched.returncode:
                raise NotInstalled(f"micromamba couldn't fetch SeaweedFS {VERSION}: {fetched.stderr[-1000:]}")
    return folder / "bin" / "weed"


class SeaweedFS(Service):
    """Has one bucket, and one key, which may use it but can't create others."""

    def __init__(self):
        super().__init__()
        self.url, self.key, self.secret = f"s3://{BUCKET}", secrets.token_hex(10), secrets.token_hex(20)
        self._ports = {"s3.port": self.port}
        others = [f"{part}.port{kind}" for part in ("master", "volume", "filer") for kind in ("", ".grpc")]
        for name in ("s3.port.grpc", *others):
            while name not in self._ports:
                if (port := free_port()) not in self._ports.values():
                    self._ports[name] = port
        identity = {
            "name": "fyke",
            "credentials": [{"accessKey": self.key, "secretKey": self.secret}],
            "actions": ["Read", "Write", "List"],
        }
        (self.folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
        (self.folder / "master.toml").write_text("[master.volume_growth]\ncopy_1 = 1\n")  # a second one takes 15 s

    def variables(self):
        """They leave botocore nowhere else to look, for a server or for credentials."""
        return {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{self.port}",
            "AWS_ACCESS_KEY_ID": self.key,
            "AWS_SECRET_ACCESS_KEY": self.secret,
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
            "AWS_MAX_ATTEMPTS": "1",
            "no_proxy": "127.0.0.1,localhost",
        }

    def command(self):
        if not importlib.util.find_spec("s3fs"):
            raise NotInstalled("s3fs is not installed")
        flags = self._ports | {
            "dir": ".",
            "ip": "127.0.0.1",
            "ip.bind": "127.0.0.1",
            "master.telemetry": "false",
            "master.peers": "none",
            "master.volumeSizeLimitMB": 1024,
            "volume.max": 32,
            "volume.preStopSeconds": 0,
            "filer.localSocket": "filer.sock",
            "s3.config": "s3.json",
            "s3.localSocket": "s3.sock",
            "s3.port.iceberg": 0,
        }
        return [weed(), "-logtostderr", "server", "-s3", *(f"-{name}={value}" for name, value in flags.items())]

    def kill(self):
        super().kill()
        for port in self._ports.values():  # no flag moves these
            for leftover in Path("/tmp").glob(f"seaweedfs-*-grpc-{port}.sock"):
                leftover.unlink()

    def is_ready(self):
        """A bucket is a folder of the filer's; storing a file there shows that the volumes are up too."""
        if not is_listening(self.port):
            return False
        probe = f"http://127.0.0.1:{self._ports['filer.port']}/buckets/{BUCKET}/ready"
        return httpx.put(probe, content=bytes(4096), timeout=60, trust_env=False).is_success
