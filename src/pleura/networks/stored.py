"""A model file's graph as a torch network that can learn on, whatever it was exported from.

Batch norm keeps its statistics: the exporter has folded most of them into the kernels.
"""

import copy
from collections import defaultdict
from collections.abc import Collection, Mapping

import onnx
import torch
from onnx import numpy_helper
from torch import Tensor, nn

from pleura.inference.weights import needed_for
from pleura.networks.operators import ELEMENTWISE, LAYERS, Step

LINEAR = ("Conv", "Gemm", "MatMul")
USUAL_WEIGHT = 0.05  # the root mean square of a kernel before batch norm is folded into it
_LEARNED = {  # the inputs of each operator that are weights, where they are constant
    **dict.fromkeys((*LINEAR, "BatchNormalization", "LayerNormalization"), (1, 2)),
    **dict.fromkeys(("Add", "Mul", "Concat"), (0, 1)),
}
Values = dict[str, Tensor]


class Weights(nn.Module):
    """Some of a graph's constants. A filter learns in steps that suit its own size."""

    outputs: tuple[str, ...] = ()

    def __init__(self, weights: Values, filters: Collection[str] = (), pace: float = 1) -> None:
        super().__init__()
        self.names, self.pace = list(weights), pace
        for at, (name, values) in enumerate(weights.items()):
            scale = _filter_scales(values) if name in filters else None
            self.register_buffer(f"scale{at}", scale)
            self.register_parameter(f"weight{at}", nn.Parameter(values if scale is None else values / scale))
        self.requires_grad_(pace > 0)

    def forward(self) -> Values:
        pairs = ((getattr(self, f"weight{at}"), getattr(self, f"scale{at}")) for at in range(len(self.names)))
        return dict(zip(self.names, (w if scale is None else w * scale for w, scale in pairs), strict=True))


class StoredNetwork(nn.Module):
    """It stands in for a `Classifier`. Its `head` is the class layer, and the rest learns at `pace`."""

    def __init__(self, model: onnx.ModelProto, pace: float = 1) -> None:
        super().__init__()
        graph, constants = model.graph, constants_of(model.graph)
        self._model = copy.deepcopy(model)
        self._model.graph.ClearField("initializer")
        self._steps = [Step.of(node, constants) for node in graph.node]
        nodes = needed_for(graph, ["logits"])
        learned = _learned([Step.of(node, constants) for node in nodes], constants)
        kernels = class_weights(graph, constants)
        last = {name for node in after(nodes, kernels) for name in node.input}
        filters = {node.input[1] for node in nodes if node.op_type == "Conv"}

        self.body = Weights({name: constants[name] for name in learned if name not in last}, filters, pace)
        self.head = Weights({name: constants[name] for name in learned if name in last})
        self.head.outputs = tuple(output.name for output in graph.output)
        self._fixed = [name for name in constants if name not in learned]
        for at, name in enumerate(self._fixed):
            self.register_buffer(f"fixed{at}", constants[name], persistent=False)

        # Winograd's transforms, which multiply from the left, would not survive bfloat16.
        transforms = [
            node.input[0] for node in nodes if node.op_type == "MatMul" and node.input[0] in constants
        ]
        delicate = after(nodes, [*kernels, *transforms])
        self._in_float32 = [Step.of(node, constants) for node in delicate]
        earlier = [Step.of(node, constants) for node in nodes if node not in delicate]
        self._batched, self._one_by_one = _by_batching(earlier, constants)

    def logits(self, images: Tensor) -> Tensor:
        constants = self._constants()
        later = self._one_by_one + self._in_float32
        wanted = {name for step in later for name in step.inputs}
        inlets = _computed(self._batched, {"images": images.round()}, constants, wanted)

        def of_one(values: Values) -> Tensor:
            wanted = {name for step in self._in_float32 for name in step.inputs}
            values = _computed(self._one_by_one, values, constants, wanted)
            with torch.autocast(images.device.type, enabled=False):
                values = {
                    name: one.float() if one.is_floating_point() else one for name, one in values.items()
                }
                return _computed(self._in_float32, values, constants, {"logits"})["logits"][0]

        # The graph's shapes are those of a single image.
        logits: Tensor = torch.vmap(of_one)({name: values[:, None] for name, values in inlets.items()})
        return logits

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        constants, names = self._constants(), self.head.outputs
        each = [_computed(self._steps, {"images": one}, constants, names) for one in images.split(1)]
        return tuple(torch.cat([one[name] for one in each]) for name in names)

    @torch.no_grad()
    def as_onnx(self) -> tuple[onnx.ModelProto, list[str]]:
        """The graph with the weights as they are now, and the names of the constants that are no weights."""
        model = copy.deepcopy(self._model)
        for name, values in self._constants().items():
            model.graph.initializer.append(numpy_helper.from_array(values.detach().cpu().numpy(), name))
        return model, self._fixed

    def _constants(self) -> Values:
        fixed = {name: self.get_buffer(f"fixed{at}") for at, name in enumerate(self._fixed)}
        return fixed | self.body.forward() | self.head.forward()


def constants_of(graph: onnx.GraphProto) -> Values:
    return {tensor.name: torch.tensor(numpy_helper.to_array(tensor)) for tensor in graph.initializer}


def class_weights(graph: onnx.GraphProto, constants: Values) -> set[str]:
    """The names of the last kernels before the logits."""
    wanted, found = {"logits"}, set()
    for node in reversed(graph.node):
        if wanted.intersection(node.output):
            kernel = node.input[1] if node.op_type in LINEAR else ""
            if kernel in constants and not (node.op_type == "MatMul" and _is_pattern(constants[kernel])):
                found.add(kernel)
            else:
                wanted.update(node.input)
    return found


def after(nodes: Collection[onnx.NodeProto], names: Collection[str]) -> list[onnx.NodeProto]:
    """The nodes whose results depend on these values."""
    reached, found = set(names), []
    for node in nodes:
        if reached.intersection(node.input):
            reached.update(node.output)
            found.append(node)
    return found


def _is_pattern(values: Tensor) -> bool:
    """A mask or a resampling, which nobody learned."""
    return values.squeeze().ndim > 1 and bool((values == 0).float().mean() > 0.5)


def _learned(steps: list[Step], constants: Values) -> list[str]:
    uses = defaultdict(list)
    for step in steps:
        for at, name in enumerate(step.inputs):
            if name in constants and constants[name].is_floating_point() and constants[name].ndim:
                pattern = step.operator not in ("Conv", "Gemm") and _is_pattern(constants[name])
                uses[name].append(at in _LEARNED.get(step.operator, ()) and not pattern)
    return [name for name, as_weight in uses.items() if all(as_weight)]


def _filter_scales(kernel: Tensor) -> Tensor:
    """Powers of two, so that scaling loses nothing."""
    sizes = kernel.square().mean((1, 2, 3), keepdim=True).sqrt().clamp(min=1e-12)
    return (sizes / USUAL_WEIGHT).log2().round().exp2()


def _by_batching(steps: list[Step], constants: Values) -> tuple[list[Step], list[Step]]:
    """The first steps that take a batch as they take one image, which is faster than `vmap`; and the rest."""
    batches, batched, rest = {"images"}, [], []
    for step in steps:
        varying = {name for name in step.inputs if name and name not in constants}
        takes_batches = (
            step.operator in ELEMENTWISE | LAYERS
            or (step.operator == "Concat" and step.attributes["axis"] == 1 and varying == set(step.inputs))
            or (step.operator == "ReduceMean" and step.settings and not {0, -3, -4} & {*step.settings[0]})
            or (step.operator == "Transpose" and step.attributes["perm"][0] == 0)
            or (step.operator == "MatMul" and step.inputs[1] in constants)
        )
        if takes_batches and varying and varying <= batches:
            batches.update(step.outputs)
            batched.append(step)
        else:
            rest.append(step)
    return batched, rest


def _computed(
    steps: list[Step], inputs: Values, constants: Mapping[str, Tensor], wanted: Collection[str]
) -> Values:
    """The wanted values among the inputs and the steps' results. The others are dropped once used."""
    last_uses = {name: step for step in steps for name in step.inputs}
    values = {**constants, **inputs}
    for step in steps:
        values |= step(values)
        for name in step.inputs:
            if last_uses[name] is step and name not in wanted:
                values.pop(name, None)
    return {name: one for name, one in values.items() if name in wanted and name not in constants}
