"""A folder whose disk can be filled."""

import errno
import resource
import subprocess
from contextlib import contextmanager

SIZE = "768m"


class Disk:
    """A tmpfs where this user may mount one. Otherwise, a limit of zero bytes on the files of given processes."""

    def __init__(self, folder):
        folder.mkdir(parents=True)
        self.folder = folder
        mount = ["mount", "-t", "tmpfs", "-o", f"size={SIZE}", "tmpfs", folder]
        self.is_mounted = subprocess.run(mount, capture_output=True).returncode == 0
        self.kind = "a tmpfs" if self.is_mounted else "a file-size limit"

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self.is_mounted:
            subprocess.run(["umount", "--lazy", self.folder], check=True)

    @contextmanager
    def full(self):
        """Gives the function to call with each process that is to find it full."""
        ballast, limited = self.folder / "ballast", []

        def affect(process):
            if not self.is_mounted:
                limits = resource.prlimit(process.pid, resource.RLIMIT_FSIZE)
                resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (0, limits[1]))
                limited.append((process, limits))

        if self.is_mounted:
            _fill(ballast)
        try:
            yield affect
        finally:
            ballast.unlink(missing_ok=True)
            for process, limits in limited:
                if process.poll() is None:
                    resource.prlimit(process.pid, resource.RLIMIT_FSIZE, limits)


def _fill(path):
    with path.open("wb", buffering=0) as file:
        try:
            while True:
                file.write(bytes(1 << 20))
        except OSError as error:
            if error.errno != errno.ENOSPC:
                raise
