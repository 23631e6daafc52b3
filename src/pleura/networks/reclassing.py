"""Gives a stored graph other classes."""

import copy
import zlib
from collections.abc import Sequence

import onnx
import torch
from onnx import TensorProto, helper, numpy_helper
from torch import Tensor

from pleura.errors import PleuraError
from pleura.networks.operators import ELEMENTWISE, Step
from pleura.networks.stored import LINEAR, Values, after, class_weights, constants_of

Rows = Sequence[int | None]
"""For each new class its place among the old ones, or None if it has none."""


def with_classes(model: onnx.ModelProto, rows: Rows, image: Tensor) -> onnx.ModelProto:
    """Shared classes keep their logits and maps, which is checked on `image`. New ones get no weights."""
    [count] = (
        one.type.tensor_type.shape.dim[1].dim_value for one in model.graph.output if one.name == "logits"
    )
    if list(rows) == list(range(count)):
        return model
    if len(rows) == count:  # the classes' axis is known by its change of length
        return with_classes(with_classes(model, [*rows, None], image), range(count), image)
    model = copy.deepcopy(model)
    graph = model.graph
    constants = constants_of(graph)
    old = constants | {"images": image}
    for node in graph.node:
        old |= Step.of(node, constants)(old)
    # The exporter leaves large constants to be computed, and they may have a row for each class.
    varying = after(graph.node, ["images"])
    constants |= {name: old[name] for node in graph.node if node not in varying for name in node.output}
    graph.ClearField("node")
    graph.node.extend(varying)

    new, kernels = dict(old), class_weights(graph, constants)
    try:
        for node in after(graph.node, kernels):
            changes = (
                _layer(node, constants, rows, count)
                if node.op_type in LINEAR and node.input[1] in kernels
                else _following(node, constants, old, new, rows)
            )
            for at, values in changes.items():
                # Named by content, since other nodes may use the old constant, and tied ones must stay tied.
                node.input[at] += f".{zlib.crc32(values.numpy().tobytes()):x}"
                new[node.input[at]] = constants[node.input[at]] = values
            new |= Step.of(node, constants)(new)
        shared = [at for at, row in enumerate(rows) if row is not None]
        for name in ("logits", "maps"):
            assert new[name].shape[1] == len(rows)
            kept = old[name][:, [row for row in rows if row is not None]]
            torch.testing.assert_close(new[name][:, shared], kept, rtol=1e-3, atol=1e-3)
    except (AssertionError, IndexError, RuntimeError, ValueError) as error:
        raise PleuraError(
            "its classes do not each have a row of its last layer, so they cannot change"
        ) from error

    used = {name for node in graph.node for name in node.input}
    graph.ClearField("initializer")
    graph.initializer.extend(
        numpy_helper.from_array(constants[name].numpy(), name) for name in constants if name in used
    )
    for output in graph.output:
        output.CopyFrom(helper.make_tensor_value_info(output.name, TensorProto.FLOAT, new[output.name].shape))
    return model


def _layer(node: onnx.NodeProto, constants: Values, rows: Rows, count: int) -> dict[int, Tensor]:
    """A class layer's new kernel and bias, by their place among its inputs.

    Rows before those of its `count` classes are common to all, as in `PlacedHead`, and stay.
    """
    transposed = any(one.name == "transB" and one.i for one in node.attribute)
    axis = 0 if node.op_type == "Conv" or transposed else 1
    common = constants[node.input[1]].shape[axis] - count
    rows = [*range(common), *(None if row is None else common + row for row in rows)]
    changes = {1: _taken(constants[node.input[1]], axis, rows, blank=True)}
    return changes | {at: _taken(constants[bias], -1, rows) for at, bias in enumerate(node.input[2:], 2)}


def _following(
    node: onnx.NodeProto, constants: Values, old: Values, new: Values, rows: Rows
) -> dict[int, Tensor]:
    """The same for a later node's constants that depend on the classes."""
    grown = [
        name for name in node.input if name and name not in constants and new[name].shape != old[name].shape
    ]
    if not grown:
        return {}
    shape = old[grown[0]].shape
    [axis] = (axis for axis, length in enumerate(new[grown[0]].shape) if length != shape[axis])
    if node.op_type in ELEMENTWISE:
        own = {at: constants[name] for at, name in enumerate(node.input) if name in constants}
        axis -= len(shape)  # broadcasting aligns the last axes
        return {
            at: _taken(values, axis, rows)
            for at, values in own.items()
            if values.ndim >= -axis and values.shape[axis] == shape[axis]
        }
    if node.op_type == "Reshape":
        target = list(old[node.output[0]].shape)
        before = shape[:axis].numel()
        axis = max(
            at
            for at, length in enumerate(target)
            if (torch.Size(target[:at]).numel(), length) == (before, shape[axis])
        )
    elif node.op_type == "Resize" and node.input[3:] and len(constants[node.input[3]]) == len(shape):
        target = list(old[node.output[0]].shape)
    else:
        return {}
    target[axis] = len(rows)
    return {len(node.input) - 1: torch.tensor(target)}


def _taken(values: Tensor, axis: int, rows: Rows, *, blank: bool = False) -> Tensor:
    """A new class gets the old ones' mean, or zeros."""
    new = values.mean(axis) * (not blank)
    return torch.stack([new if row is None else values.select(axis, row) for row in rows], axis)
