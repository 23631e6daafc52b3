"""OpenVINO."""

import io
import math
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pleura.parallel import cores

FULL_PRECISION = "f32"
MIXED = "bf16-mixed"
"""The products with large kernels in bfloat16, and all else in float32."""
HANDOVER = "handover"
"""Where a graph has an output of this name, what follows from it is always computed in float32."""
MOST_STREAMS = 16  # each has buffers of its own; further cores are shared out among them
LARGE_KERNEL = 16_384  # weights
_CAPABILITIES = {"bf16": "BF16", "f16": "FP16", MIXED: "BF16"}
_STARTING = threading.Lock()


def streams() -> int:
    return min(cores(), MOST_STREAMS)


def reduced_precisions() -> list[str]:
    """Those that this CPU computes natively, fastest first."""
    native = _runtime()[0].get_property("CPU", "OPTIMIZATION_CAPABILITIES")
    return [precision for precision, capability in _CAPABILITIES.items() if capability in native]


class OnCpu:
    """Compiling is most of the start-up, so it goes on while the caller reads its first image."""

    def __init__(self, graph: bytes, precision: str) -> None:
        core, formats = _runtime()
        reader = formats.load_by_framework("onnx")  # `core.read_model` would take other formats too
        stages = _stages(reader.convert(reader.load(io.BytesIO(graph))))
        if precision == MIXED:
            _lower_products(stages[0])
            precision = "dynamic"  # as the graph has it
        settings = {"NUM_STREAMS": streams(), "ENABLE_CPU_PINNING": False}
        pool = ThreadPoolExecutor(1)
        self._stages = [
            pool.submit(core.compile_model, stage, "CPU", settings | {"INFERENCE_PRECISION_HINT": hint})
            for stage, hint in zip(stages, (precision, FULL_PRECISION), strict=False)
        ]
        pool.shutdown(wait=False)
        self._local = threading.local()

    def __call__(self, inputs: NDArray[Any]) -> tuple[NDArray[Any], ...]:
        if not hasattr(self._local, "requests"):
            self._local.requests = [stage.result().create_infer_request() for stage in self._stages]
        outputs = (inputs,)
        for request in self._local.requests:
            outputs = tuple(request.infer(outputs[0]).values())
        return outputs


def _stages(model: Any) -> list[Any]:
    """The graph, cut in two at its handover. Small differences of logits would drown in bfloat16."""
    if not any(HANDOVER in output.names for output in model.outputs):
        return [model]
    from openvino import Model
    from openvino.op import Parameter

    cut = model.output(HANDOVER).node.input_value(0)
    results = [output.node for output in model.outputs if HANDOVER not in output.names]
    inlet = Parameter(cut.element_type, cut.partial_shape)
    for consumer in cut.get_target_inputs():
        consumer.replace_source_output(inlet.output(0))
    return [Model([cut], model.get_parameters()), Model(results, [inlet])]


def _lower_products(model: Any) -> None:
    """They take nearly all the time, whereas most of bfloat16's error arises in the sums and norms."""
    from openvino.opset13 import convert

    nodes, from_image = model.get_ordered_ops(), {inlet.name for inlet in model.get_parameters()}
    for node in nodes:
        if any(value.node.name in from_image for value in node.input_values()):
            from_image.add(node.name)
    products = [
        node
        for node in filter(_has_large_kernel, nodes)
        if node.name in from_image and node.input_value(1).node.name not in from_image
    ]
    for node in products[1:]:  # in a ConvNeXt, the first alone causes two fifths of the error
        for factor in node.inputs():
            factor.replace_source_output(convert(factor.get_source_output(), "bf16").output(0))
        consumers = node.output(0).get_target_inputs()
        product = convert(node.output(0), "f32").output(0)
        for consumer in consumers:
            consumer.replace_source_output(product)
    model.validate_nodes_and_infer_types()


def _has_large_kernel(node: Any) -> bool:
    """But not the first layer, which takes up to three colours: a film's contrast is in their last bits."""
    if node.get_type_name() not in ("Convolution", "MatMul") or node.get_input_partial_shape(1).is_dynamic:
        return False
    shape = list(node.get_input_shape(1))
    return math.prod(shape) >= LARGE_KERNEL and len(shape) > 1 and bool(shape[1] > 3)


def _runtime() -> tuple[Any, Any]:
    """OpenVINO's core, and its readers of file formats."""
    with _STARTING:
        return _start()


@cache
def _start() -> tuple[Any, Any]:
    # `import openvino` also loads its model converter if it can, and that sends a usage event.
    converter = "openvino.tools.ovc"
    hidden = sys.modules.setdefault(converter, None) is None  # type: ignore[arg-type]
    try:
        import openvino
    finally:
        if hidden:
            del sys.modules[converter]
    # Its bindings set up NumPy support on first use, and deadlock if two threads get there together.
    openvino.Tensor(np.zeros(1)).data  # noqa: B018
    return openvino.Core(), openvino.frontend.FrontEndManager()
