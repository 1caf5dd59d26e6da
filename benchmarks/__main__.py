"""Runs the speed benchmarks one after another, each in a process of its own: `python -m benchmarks [NAME...]`."""

import subprocess
import sys

BENCHMARKS = (
    *("serving", "paths", "vectors", "swap"),
    *("ingest", "freshness", "importing", "memory", "gorse"),
    *("commands", "builds", "sasrec"),
)

if __name__ == "__main__":
    failed = []
    for name in sys.argv[1:] or BENCHMARKS:
        print(f"\n== {name}", flush=True)
        if subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], check=False).returncode:
            failed.append(name)
    sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)
