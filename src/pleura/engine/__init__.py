"""Runs an exported graph: on the CPU by OpenVINO, or on a GPU by ONNX Runtime."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from numpy.typing import NDArray

from pleura.engine.cpu import FULL_PRECISION, HANDOVER, MIXED, OnCpu, reduced_precisions, streams
from pleura.engine.gpu import CPU, OnGpu, chosen_device
from pleura.errors import PleuraError

__all__ = [
    "CPU", "FULL_PRECISION", "HANDOVER", "MIXED", "Engine", "chosen_device", "reduced_precisions", "workers",
]  # fmt: skip


def workers() -> int:
    """Threads that feed an engine. The spare ones keep the cores busy while others wait for Python's lock."""
    return streams() + 2


class Engine:
    """One image a call, so that no score depends on a batch. Threads may call at the same time."""

    def __init__(self, graph: bytes, precision: str = FULL_PRECISION, device: str = CPU) -> None:
        """A GPU always computes in float32."""
        self._device = device
        with self._explained():
            self._run = OnCpu(graph, precision) if device == CPU else OnGpu(graph, device)

    def __call__(self, inputs: NDArray[Any]) -> tuple[NDArray[Any], ...]:
        with self._explained():
            return self._run(inputs)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # neither runtime's errors have a base class of their own
            raise PleuraError(f"The model's network cannot be run on {self._device}: {error}") from error
