"""ONNX's operators in torch, as far as exported classifiers use them (opset 18 and later)."""

from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from typing import Any, NamedTuple, Self

import onnx
import torch
from onnx import TensorProto, helper, numpy_helper
from torch import Tensor
from torch.nn import functional

from pleura.errors import PleuraError

Numbers = Sequence[int]


class Step(NamedTuple):
    """One node of a graph, ready to be computed."""

    operator: str
    inputs: list[str]
    settings: list[Any]
    """The further inputs, such as axes and shapes, as plain numbers."""
    attributes: dict[str, Any]
    outputs: list[str]

    @classmethod
    def of(cls, node: onnx.NodeProto, constants: Mapping[str, Tensor]) -> Self:
        tensors = 1 if node.op_type in _WITH_SETTINGS else len(node.input)
        inputs, settings = node.input[:tensors], node.input[tensors:]
        if node.op_type not in _OPERATORS or any(name and name not in constants for name in settings):
            raise PleuraError(f"its network has an operator, {node.op_type}, that Pleura cannot train")
        numbers = [constants[name].tolist() if name else None for name in settings]
        attributes = {one.name: helper.get_attribute_value(one) for one in node.attribute}
        return cls(node.op_type, inputs, numbers, attributes, list(node.output))

    def __call__(self, values: Mapping[str, Tensor]) -> dict[str, Tensor]:
        inputs = [values[name] if name else None for name in self.inputs]
        result = _OPERATORS[self.operator](*inputs, *self.settings, **self.attributes)
        return dict(zip(self.outputs, [result] if isinstance(result, Tensor) else result, strict=False))


def _convolve(
    x: Tensor,
    kernel: Tensor,
    bias: Tensor | None = None,
    *,
    pads: Numbers = (0,) * 4,
    group: int = 1,
    **a: Any,
) -> Tensor:
    if pads[:2] != pads[2:]:
        x, pads = _pad(x, pads, axes=(2, 3)), (0,) * 4
    return functional.conv2d(x, kernel, bias, a.get("strides", 1), pads[:2], a.get("dilations", 1), group)


def _window(a: dict[str, Any]) -> dict[str, Any]:
    shape = {"kernel_size": a["kernel_shape"], "stride": a.get("strides", 1)}
    return shape | {"padding": a.get("pads", [0, 0])[:2], "ceil_mode": bool(a.get("ceil_mode"))}


def _batch_norm(
    x: Tensor, gain: Tensor, bias: Tensor, mean: Tensor, variance: Tensor, *, epsilon: float = 1e-5, **_: Any
) -> Tensor:
    return functional.batch_norm(x, mean, variance, gain, bias, eps=epsilon)


def _layer_norm(
    x: Tensor, gain: Tensor, bias: Tensor | None = None, *, axis: int = -1, epsilon: float = 1e-5, **_: Any
) -> Tensor:
    return functional.layer_norm(x, x.shape[axis:], gain, bias, epsilon)


def _gemm(x: Tensor, kernel: Tensor, bias: Tensor | None = None, **a: Any) -> Tensor:
    product = a.get("alpha", 1) * (
        (x.T if a.get("transA") else x) @ (kernel.T if a.get("transB") else kernel)
    )
    return product if bias is None else product + a.get("beta", 1) * bias  # type: ignore[no-any-return]


def _reducing(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    return lambda x, axes=None, *, keepdims=1, **_: function(
        x, dim=axes or list(range(x.ndim)), keepdim=bool(keepdims)
    )


def _slice(
    x: Tensor, starts: Numbers, ends: Numbers, axes: Numbers | None = None, steps: Numbers | None = None
) -> Tensor:
    for at, axis in enumerate(axes or range(len(starts))):
        places = slice(starts[at], min(ends[at], x.shape[axis]), steps[at] if steps else 1)
        if places.step > 0:
            x = x[(slice(None),) * (axis % x.ndim) + (places,)]
        else:  # torch cannot slice backwards
            x = x.index_select(axis, torch.tensor(range(x.shape[axis])[places], device=x.device))
    return x


def _pad(
    x: Tensor,
    pads: Numbers,
    value: float | None = None,
    axes: Numbers | None = None,
    mode: bytes = b"constant",
) -> Tensor:
    axes = [axis % x.ndim for axis in axes or range(x.ndim)]
    sides = {axis: pads[at :: len(axes)] for at, axis in enumerate(axes)}
    widths = [width for axis in reversed(range(x.ndim)) for width in sides.get(axis, (0, 0))]
    if mode == b"constant":
        return functional.pad(x, widths, value=value)
    return functional.pad(x, widths[:4], {b"edge": "replicate", b"wrap": "circular"}.get(mode, "reflect"))


def _resize(x: Tensor, _: Any = None, scales: Any = None, sizes: Any = None, **a: Any) -> Tensor:
    mode = {b"linear": "bilinear", b"cubic": "bicubic"}.get(a.get("mode", b""), "nearest")
    corners = a.get("coordinate_transformation_mode") == b"align_corners" or None
    target = {"size": sizes[-2:]} if sizes else {"scale_factor": scales[-2:]}
    resized: Tensor = functional.interpolate(
        x, **target, mode=mode, align_corners=corners, antialias=bool(a.get("antialias"))
    )
    return resized


def _unsqueeze(x: Tensor, axes: Numbers) -> Tensor:
    return reduce(torch.unsqueeze, sorted(axis % (x.ndim + len(axes)) for axis in axes), x)


_TYPES = {TensorProto.INT32: torch.int32, TensorProto.INT64: torch.int64, TensorProto.BOOL: torch.bool}
ELEMENTWISE: dict[str, Callable[..., Any]] = {
    **{
        name: getattr(torch, name.lower())
        for name in (
            *("Abs", "Add", "Div", "Erf", "Exp", "IsNaN", "Log", "Mul", "Neg", "Pow", "Reciprocal"),
            *("Relu", "Sigmoid", "Sqrt", "Sub", "Tanh", "Where"),
        )
    },
    "Cast": lambda x, *, to, **_: x.to(_TYPES.get(to, torch.float32)),
    "Clip": lambda x, least=None, most=None: x.clamp(least, most),
    "Elu": functional.elu,
    "Gelu": lambda x, *, approximate=b"none": functional.gelu(x, approximate=approximate.decode()),
    "HardSigmoid": lambda x, *, alpha=0.2, beta=0.5: (alpha * x + beta).clamp(0, 1),
    "HardSwish": functional.hardswish,
    "Identity": lambda x: x,
    "LeakyRelu": lambda x, *, alpha=0.01: functional.leaky_relu(x, alpha),
    "Max": torch.maximum,
    "Min": torch.minimum,
    "Softplus": functional.softplus,
}
LAYERS: dict[str, Callable[..., Any]] = {
    "AveragePool": lambda x, *, count_include_pad=0, **a: functional.avg_pool2d(
        x, **_window(a), count_include_pad=bool(count_include_pad)
    ),
    "BatchNormalization": _batch_norm,
    "Conv": _convolve,
    "GlobalAveragePool": lambda x: x.mean((2, 3), keepdim=True),
    "LayerNormalization": _layer_norm,
    "MaxPool": lambda x, **a: functional.max_pool2d(x, **_window(a)),
}
_WITH_SETTINGS: dict[str, Callable[..., Any]] = {
    "Clip": ELEMENTWISE["Clip"],
    "Expand": lambda x, shape: x.expand(torch.broadcast_shapes(x.shape, shape)),
    "Pad": _pad,
    "ReduceL2": _reducing(torch.linalg.vector_norm),
    "ReduceLogSumExp": _reducing(torch.logsumexp),
    "ReduceMax": _reducing(torch.amax),
    "ReduceMean": _reducing(torch.mean),
    "ReduceMin": _reducing(torch.amin),
    "ReduceSum": _reducing(torch.sum),
    "Reshape": lambda x, shape, **_: x.reshape(shape),
    "Resize": _resize,
    "Slice": _slice,
    "Split": lambda x, sizes=None, *, axis=0, num_outputs=1: (
        x.split(sizes, axis) if sizes else x.chunk(num_outputs, axis)
    ),
    "Squeeze": lambda x, axes=None: x.squeeze(axes) if axes else x.squeeze(),
    "Tile": torch.tile,
    "Unsqueeze": _unsqueeze,
}
_OPERATORS: dict[str, Callable[..., Any]] = {
    **ELEMENTWISE,
    **LAYERS,
    **_WITH_SETTINGS,
    "Concat": lambda *parts, axis: torch.cat(parts, axis),
    "ConstantOfShape": lambda shape, *, value=None: shape.new_full(
        shape.tolist(), numpy_helper.to_array(value).item() if value else 0, dtype=torch.float32
    ),
    "Flatten": lambda x, *, axis=1: x.reshape(x.shape[:axis].numel(), -1),
    "Gather": lambda x, places, *, axis=0: x.index_select(axis, places.flatten() % x.shape[axis]).reshape(
        x.shape[:axis] + places.shape + x.shape[axis:][1:]
    ),
    "Gemm": _gemm,
    "LogSoftmax": lambda x, *, axis=-1: x.log_softmax(axis),
    "MatMul": torch.matmul,
    "Softmax": lambda x, *, axis=-1: x.softmax(axis),
    "Transpose": lambda x, *, perm: x.permute(perm),
}
