"""Runs an exported network."""

import numpy as np
import onnxruntime

from fyke_core.bundle import Part


class Graph:
    def __init__(self, part: Part, name: str) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1  # a worker is one core
        options.enable_mem_pattern = False  # a plan per input shape costs more than it saves
        options.log_severity_level = 3
        self._session = onnxruntime.InferenceSession(part.folder / f"{name}.onnx", options, ["CPUExecutionProvider"])
        self._inputs = [node.name for node in self._session.get_inputs()]
        self._outputs = [self._session.get_outputs()[0].name]

    def __call__(self, *inputs: np.ndarray) -> np.ndarray:
        return self._session.run(self._outputs, dict(zip(self._inputs, inputs, strict=True)))[0]
