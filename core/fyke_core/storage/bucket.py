"""Storage in an object store, through fsspec."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import IO, Any

from fyke_core.errors import BadInput, Damaged, FykeError, Unavailable
from fyke_core.messages import redacted
from fyke_core.storage.base import Storage

_SECRET_NAME = re.compile("KEY|SECRET|TOKEN|PASSWORD")
_SHORTEST_SECRET = 8


class Bucket(Storage):
    """Any failure other than a missing file is Unavailable: even credentials can be renewed."""

    def names(self) -> list[str]:
        store, root = self._connection
        with self._explained(missing_is_failure=True):
            return sorted(path.removeprefix(f"{root}/") for path in store.find(root) if path.startswith(f"{root}/"))

    def read(self, name: str) -> bytes:
        store, root = self._connection
        with self._explained():
            return store.cat_file(f"{root}/{name}")

    def open(self, name: str) -> IO[bytes]:
        with self._downloaded(name) as draft:
            return draft.open("rb")

    def put(self, name: str, file: Path) -> None:
        store, root = self._connection
        with self._explained(missing_is_failure=True):
            store.put_file(str(file), f"{root}/{name}")

    def fetch(self, name: str) -> None:
        if name.startswith("/") or ".." in Path(name).parts:
            raise Damaged(f"{name!r} is outside {self.address}")
        with self._downloaded(name) as draft:
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            draft.replace(self.folder / name)

    def remove(self, names: Iterable[str]) -> None:
        store, root = self._connection
        for name in names:
            with suppress(FileNotFoundError), self._explained():
                store.rm_file(f"{root}/{name}")

    @contextmanager
    def _downloaded(self, name: str) -> Iterator[Path]:
        store, root = self._connection
        with self.draft() as draft:
            with self._explained():
                store.get_file(f"{root}/{name}", str(draft))
            yield draft

    @cached_property
    def _connection(self) -> tuple[Any, str]:
        import fsspec

        try:
            fsspec.get_filesystem_class(self.address.partition("://")[0])
        except (ImportError, ValueError) as error:
            advice = "`pip install 'fyke[s3]'`" if self.address.startswith("s3") else "install its fsspec package"
            raise BadInput(f"can't open {self.address} ({error}): {advice}") from None
        with self._explained(missing_is_failure=True):
            store, root = fsspec.url_to_fs(self.address, use_listings_cache=False)  # other hosts write too
            store.find(f"{root}/nothing")  # a read can't tell a missing bucket from a missing file
        return store, root

    @contextmanager
    def _explained(self, missing_is_failure: bool = False) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # each store's library has errors of its own
            if isinstance(error, FileNotFoundError) and not missing_is_failure:
                raise
            raise self._failure(error) from None

    def _failure(self, error: Exception) -> FykeError:
        values = [value.strip() for name, value in os.environ.items() if _SECRET_NAME.search(name)]
        reason = redacted(str(error), (value for value in values if len(value) >= _SHORTEST_SECRET))
        advice = "; check the credentials, and what they may do" if isinstance(error, PermissionError) else ""
        return Unavailable(f"can't use {self.address}: {reason.rstrip('.') or type(error).__name__}{advice}")
