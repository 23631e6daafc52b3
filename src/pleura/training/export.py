"""From a torch module to an ONNX graph."""

import logging
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper


def export(
    module: torch.nn.Module,
    input_shape: Sequence[int],
    outputs: Sequence[str],
    *,
    halve: bool,
    dtype: torch.dtype = torch.uint8,
) -> bytes:
    """A graph that takes `images`. `halve` stores its kernels in bfloat16, for half the file size."""
    example = torch.zeros(*input_shape, dtype=dtype)
    module = module.eval().to("cpu", memory_format=torch.contiguous_format)  # type: ignore[call-overload]
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):  # the exporter's notes on its own internals
        program = torch.onnx.export(
            module, (example,), input_names=["images"], output_names=outputs, dynamo=True, verbose=False
        )
    assert program is not None
    model = program.model_proto
    graph = model.graph
    parts: list[Any] = [model, graph, *graph.node, *graph.input, *graph.output, *graph.initializer]
    for part in parts:
        part.ClearField("metadata_props")  # stack traces, with this machine's paths
    graph.ClearField("value_info")
    if halve:
        _halve_kernels(graph, keep={name for name, _ in module.named_buffers()})
    return bytes(model.SerializeToString())


def _halve_kernels(graph: onnx.GraphProto, keep: set[str]) -> None:
    filters = {node.input[1] for node in graph.node if node.op_type in ("Conv", "Gemm")}
    for tensor in graph.initializer:
        values, name = numpy_helper.to_array(tensor), tensor.name
        if values.dtype == np.float32 and values.squeeze().ndim > 1 and name not in keep:
            kernel = torch.tensor(values)
            rounded = to_bfloat16(kernel) if name in filters else kernel.bfloat16()
            bits = rounded.view(torch.int16).numpy().astype("<i2").tobytes()
            tensor.CopyFrom(
                helper.make_tensor(f"{name}.half", onnx.TensorProto.BFLOAT16, values.shape, bits, raw=True)
            )
            graph.node.insert(0, helper.make_node("Cast", [tensor.name], [name], to=onnx.TensorProto.FLOAT))


def to_bfloat16(kernel: torch.Tensor) -> torch.Tensor:
    """Each weight's rounding error is carried on to the next weight of its filter.

    A filter's inputs share a large mean, so errors that cancel move its output far less.
    """
    rounded, carried = [], torch.zeros(len(kernel))
    for weights in kernel.flatten(1).T:
        wanted = weights + carried
        rounded.append(wanted.bfloat16())
        carried = wanted - rounded[-1]
    return torch.stack(rounded, 1).view(kernel.shape)
