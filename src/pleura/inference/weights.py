"""A stored graph with its kernels in float32 again. `training.export` packs them."""

import numpy as np
import onnx
from onnx import numpy_helper

HALF, STEPS, SCALES, SHAPE = ".half", ".steps", ".scales", ".shape"
"""What is added to a kernel's name for the tensors that it is stored as."""


def unpacked(graph: bytes) -> onnx.ModelProto:
    model = onnx.load_from_string(graph)
    stored = {tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer}
    kernels = {}
    for name in list(stored):
        if name.endswith(HALF):
            kernels[name.removesuffix(HALF)] = stored.pop(name).astype(np.float32)
        elif name.endswith(STEPS):
            kernel = name.removesuffix(STEPS)
            values = stored.pop(name) * stored.pop(kernel + SCALES)
            kernels[kernel] = values.reshape(stored.pop(kernel + SHAPE))
    nodes = [node for node in model.graph.node if node.output[0].partition(STEPS)[0] not in kernels]
    model.graph.ClearField("node")
    model.graph.node.extend(nodes)
    model.graph.ClearField("initializer")
    model.graph.initializer.extend(
        numpy_helper.from_array(values, name) for name, values in (stored | kernels).items()
    )
    return model


def needed_for(graph: onnx.GraphProto, outputs: list[str]) -> list[onnx.NodeProto]:
    """The nodes that these outputs are computed by, in order."""
    wanted, nodes = set(outputs), []
    for node in reversed(graph.node):
        if wanted.intersection(node.output):
            wanted.update(node.input)
            nodes.append(node)
    return nodes[::-1]
