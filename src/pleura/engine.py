"""Runs an exported graph on OpenVINO."""

import sys
import threading
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pleura.errors import PleuraError
from pleura.parallel import cores

FULL_PRECISION = "f32"
HANDOVER = "handover"
"""Where a graph has an output of this name, what follows from it is always computed in float32."""
MOST_STREAMS = 16  # each has buffers of its own; further cores are shared out among them
_CAPABILITIES = {"bf16": "BF16", "f16": "FP16"}
_STARTING = threading.Lock()


def workers() -> int:
    """Threads that feed an engine. The spare ones keep the cores busy while others wait for Python's lock."""
    return _streams() + 2


def _streams() -> int:
    return min(cores(), MOST_STREAMS)


def reduced_precisions() -> list[str]:
    """Those that this CPU computes natively, fastest first."""
    native = _core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")
    return [precision for precision, capability in _CAPABILITIES.items() if capability in native]


class Engine:
    """One image a call, so that no score depends on a batch. Threads may call at the same time."""

    def __init__(self, graph: bytes, precision: str = FULL_PRECISION) -> None:
        try:
            model = _core().read_model(graph)
            settings = {"NUM_STREAMS": _streams(), "ENABLE_CPU_PINNING": False}
            self._stages = [
                _core().compile_model(stage, "CPU", settings | {"INFERENCE_PRECISION_HINT": hint})
                for stage, hint in zip(_stages(model), (precision, FULL_PRECISION), strict=False)
            ]
        except RuntimeError as error:
            raise PleuraError(f"The model's network cannot be run: {error}") from error
        self._local = threading.local()

    def __call__(self, inputs: NDArray[Any]) -> tuple[NDArray[Any], ...]:
        if not hasattr(self._local, "requests"):
            self._local.requests = [stage.create_infer_request() for stage in self._stages]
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


def _core() -> Any:
    with _STARTING:
        return _start()


@cache
def _start() -> Any:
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
    return openvino.Core()
