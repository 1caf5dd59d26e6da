"""Writes a trained model's weights, and the graphs that serving runs."""

import warnings
from collections.abc import Mapping

import torch
from safetensors.torch import save_file
from torch import Tensor, nn

from fyke_core.bundle import PartWriter
from fyke_core.towers.saved import WEIGHTS


def save_weights(model: nn.Module, out: PartWriter) -> None:
    path = out.folder / WEIGHTS
    save_file({name: weights.cpu().contiguous() for name, weights in model.state_dict().items()}, path)
    path.chmod((out.folder / "keys.npy").stat().st_mode)  # safetensors leaves it readable by its owner alone


def export_graph(module: nn.Module, out: PartWriter, name: str, inputs: Mapping[str, tuple[Tensor, list[int]]]) -> None:
    """Each input is an example, and the axes whose length may vary."""
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            module.cpu().eval(),
            tuple(example for example, _ in inputs.values()),
            out.folder / f"{name}.onnx",
            input_names=list(inputs),
            dynamic_axes={name: axes for name, (_, axes) in inputs.items() if axes},
            dynamo=False,  # tracing takes milliseconds, the default exporter seconds
        )
