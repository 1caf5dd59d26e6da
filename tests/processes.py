"""Measures and limits a running process. Needs Linux."""

import os
import re
import resource
from pathlib import Path


def cpu_seconds(pid):
    """The processor time that a running process has used, in all its threads."""
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def cap_memory(pid, headroom):
    """Let a running process allocate only so many more bytes."""
    held = 1024 * int(re.search(r"VmData:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1])
    resource.prlimit(pid, resource.RLIMIT_DATA, (held + headroom, held + headroom))
