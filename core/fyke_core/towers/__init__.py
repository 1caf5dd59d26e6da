"""The towers and their inputs. Only `modules` imports torch; serving runs its ONNX export."""

import os

# Otherwise ONNX Runtime reports to its maker over the network, from the moment that it is imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
