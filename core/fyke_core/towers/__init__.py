"""The towers and their inputs. Only `modules` imports torch; serving runs its ONNX export."""
