"""The long run of the fault harness. It needs Linux, and exits with status 1 if any promise is broken."""

import argparse
import shutil
import signal
import sys
import tempfile
from functools import partial
from pathlib import Path

from tests.faults.faults import FAULTS
from tests.faults.harness import run_faults

HANDOVER_SECONDS = 15

parser = argparse.ArgumentParser(prog="python -m tests.faults", description=__doc__)
parser.add_argument("--seed", type=int, default=1)
parser.add_argument("--events", type=int, default=1_000_000)
parser.add_argument("--fault", action="append", choices=FAULTS, metavar="NAME", help="only these; may be repeated")
parser.add_argument("--towers", action="store_true", help="train a two-tower model too, so that workers learn online")
options, folder = parser.parse_args(), Path(tempfile.mkdtemp(prefix="fyke-faults-"))
signal.signal(signal.SIGTERM, signal.default_int_handler)
print(f"If it fails, the processes' output stays in {folder}.")
channels = ["itemcf", "two_tower"] if options.towers else ["itemcf"]
report = run_faults(folder, options.seed, options.events, False, channels, options.fault, partial(print, flush=True))
for seconds in report.handover_seconds:
    print(f"A killed worker's partitions were caught up after {seconds:.1f} s.")
    if seconds > HANDOVER_SECONDS:
        report.problems.append(f"that is over {HANDOVER_SECONDS} s")
if report.problems:
    sys.exit("\n".join(report.problems))
print("No wrong answer; the state and the log equal a clean run's.")
shutil.rmtree(folder)
