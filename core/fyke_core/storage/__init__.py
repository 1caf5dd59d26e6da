"""Where the log and the bundles are kept: a folder, or an object store that fsspec can reach."""

import os

from fyke_core.storage.base import Storage, turn
from fyke_core.storage.bucket import Bucket
from fyke_core.storage.disk import Disk
from fyke_core.storage.places import is_remote, local_folder

__all__ = ["Storage", "is_remote", "local_folder", "open_storage", "turn"]


def open_storage(data: str | os.PathLike[str], under: str) -> Storage:
    """One folder of the `data` setting. Nothing is read yet."""
    folder = local_folder(data) / under
    return Bucket(f"{os.fspath(data).rstrip('/')}/{under}", folder) if is_remote(data) else Disk(str(folder), folder)
