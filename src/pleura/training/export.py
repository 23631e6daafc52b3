"""From a torch module to an ONNX graph."""

import logging
import warnings
from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np
import onnx
import torch
from onnx import TensorProto, helper, numpy_helper

from pleura.inference.weights import HALF, SCALES, SHAPE, STEPS

LARGE = 16_384  # weights; a smaller kernel would save little in int8
GROUP = 128  # the most weights that share a scale


def export(
    module: torch.nn.Module,
    input_shape: Sequence[int],
    outputs: Sequence[str],
    *,
    halve: bool,
    quarter: bool = False,
    dtype: torch.dtype = torch.uint8,
) -> bytes:
    """A graph that takes `images`.

    `halve` stores its kernels in bfloat16, for half the file size, and `quarter` the large ones in int8.
    Either way they are float32 again once the graph is compiled.
    """
    if hasattr(module, "as_onnx"):  # it was read from a graph
        model, fixed = module.as_onnx()  # type: ignore[operator]
    else:
        model = _traced(module, torch.zeros(*input_shape, dtype=dtype), outputs)
        fixed = {name for name, _ in module.named_buffers()}
    if quarter:
        _quarter_kernels(model.graph, fixed)
    if halve:
        _halve_kernels(model.graph, fixed)
    return bytes(model.SerializeToString())


def _traced(module: torch.nn.Module, example: torch.Tensor, outputs: Sequence[str]) -> onnx.ModelProto:
    module = module.eval().to("cpu", memory_format=torch.contiguous_format)  # type: ignore[call-overload]
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):  # the exporter's notes on its own internals
        program = torch.onnx.export(
            module, (example,), input_names=["images"], output_names=outputs, dynamo=True, verbose=False
        )
    assert program is not None
    model: onnx.ModelProto = program.model_proto
    graph = model.graph
    parts: list[Any] = [model, graph, *graph.node, *graph.input, *graph.output, *graph.initializer]
    for part in parts:
        part.ClearField("metadata_props")  # stack traces, with this machine's paths
    graph.ClearField("value_info")
    return model


def _halve_kernels(graph: onnx.GraphProto, fixed: Collection[str]) -> None:
    filters = {node.input[1] for node in graph.node if node.op_type in ("Conv", "Gemm")}
    for tensor in graph.initializer:
        values, name = numpy_helper.to_array(tensor), tensor.name
        is_kernel = values.dtype == np.float32 and values.squeeze().ndim > 1 and not name.endswith(SCALES)
        if is_kernel and name not in fixed:
            kernel = torch.tensor(values)
            rounded = to_bfloat16(kernel) if name in filters else kernel.bfloat16()
            bits = rounded.view(torch.int16).numpy().astype("<i2").tobytes()
            tensor.CopyFrom(
                helper.make_tensor(name + HALF, TensorProto.BFLOAT16, values.shape, bits, raw=True)
            )
            graph.node.insert(0, helper.make_node("Cast", [tensor.name], [name], to=TensorProto.FLOAT))


def _quarter_kernels(graph: onnx.GraphProto, fixed: Collection[str]) -> None:
    users = {node.input[1]: node.op_type for node in graph.node if node.op_type in ("Conv", "Gemm", "MatMul")}
    for tensor in list(graph.initializer):
        values, name = numpy_helper.to_array(tensor), tensor.name
        by_columns = users.get(name) == "MatMul"  # each of its columns makes one output
        if name not in users or name in fixed or values.size < LARGE or (by_columns and values.ndim != 2):
            continue
        stored = to_int8(torch.tensor(values.T if by_columns else values))
        steps, scales = (one.permute(1, 2, 0) if by_columns else one for one in stored)
        tensor.CopyFrom(numpy_helper.from_array(steps.numpy(), name + STEPS))
        graph.initializer.append(numpy_helper.from_array(scales.numpy(), name + SCALES))
        graph.initializer.append(numpy_helper.from_array(np.array(values.shape, np.int64), name + SHAPE))
        whole, real, scaled = (f"{name}{STEPS}.{stage}" for stage in range(3))
        nodes = [
            # By way of int32, so that no runtime takes them for packed weights, and computes in int8.
            helper.make_node("Cast", [tensor.name], [whole], to=TensorProto.INT32),
            helper.make_node("Cast", [whole], [real], to=TensorProto.FLOAT),
            helper.make_node("Mul", [real, name + SCALES], [scaled]),
            helper.make_node("Reshape", [scaled, name + SHAPE], [name]),
        ]
        for node in reversed(nodes):
            graph.node.insert(0, node)


def to_bfloat16(kernel: torch.Tensor) -> torch.Tensor:
    return _rounded(kernel.flatten(1), torch.Tensor.bfloat16).view(kernel.shape)


def to_int8(kernel: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Steps (filters, groups, weights), and the scales (filters, groups, 1) that they are multiplied by."""
    weights = kernel[0].numel()
    size = max(size for size in range(1, GROUP + 1) if weights % size == 0)
    groups = kernel.reshape(len(kernel), -1, size if size >= GROUP // 4 else weights)
    scales = groups.abs().amax(2, keepdim=True).clamp(min=1e-30) / 126.5  # with room for a carried error
    steps = _rounded((groups / scales).flatten(0, 1), torch.round).clamp(-127, 127)
    return steps.view(groups.shape).to(torch.int8), scales


def _rounded(filters: torch.Tensor, nearest: Callable[[torch.Tensor], torch.Tensor]) -> torch.Tensor:
    """Each weight's rounding error is carried on to the next weight of its filter.

    A filter's inputs share a large mean, so errors that cancel move its output far less.
    """
    rounded, carried = [], torch.zeros(len(filters))
    for weights in filters.T:
        wanted = weights + carried
        rounded.append(nearest(wanted))
        carried = wanted - rounded[-1]
    return torch.stack(rounded, 1)
