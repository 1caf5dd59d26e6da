"""ONNX Runtime reads its telemetry switch once, as it loads."""

import os
import subprocess
import sys

STOP_AT_IMPORT = """
import os, sys
sys.addaudithook(
    lambda event, args: event == "import" and args[0] == "onnxruntime" and sys.exit(os.getenv("ORT_DISABLE_TELEMETRY"))
)
import fyke_core.towers.graph
"""


def test_telemetry_is_off_before_onnx_runtime_loads():
    unset = {name: value for name, value in os.environ.items() if name != "ORT_DISABLE_TELEMETRY"}
    assert subprocess.run([sys.executable, "-c", STOP_AT_IMPORT], env=unset, capture_output=True).stderr == b"1\n"
