"""What the `data` setting can name."""

import os
import re
from pathlib import Path

from xxhash import xxh3_64_hexdigest

_REMOTE = re.compile(r"[a-z][a-z0-9+]*://")
_CREDENTIALS = re.compile(r"://[^/]*:.*@|\?")


def is_remote(data: str | os.PathLike[str]) -> bool:
    return bool(_REMOTE.match(os.fspath(data)))


def check_url(url: str) -> None:
    """The URL appears in messages and on command lines."""
    if _CREDENTIALS.search(url):
        raise ValueError("`data` can't hold a password or a query: use variables such as AWS_SECRET_ACCESS_KEY")
    if url.startswith(("file:", "local:")):
        raise ValueError("give a local `data` folder as a plain path")
    if not url.partition("://")[2].strip("/"):
        raise ValueError("`data` must name a bucket, as in s3://BUCKET/fyke")


def local_folder(data: str | os.PathLike[str]) -> Path:
    """The data folder itself; for a URL, this host's folder of copies and work in progress."""
    if not is_remote(data):
        return Path(data)
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return cache / "fyke" / xxh3_64_hexdigest(os.fspath(data).rstrip("/").encode())
