"""ONNX Runtime on an NVIDIA GPU, and the choice of device."""

import os
import re
import sys
from contextlib import redirect_stdout
from functools import cache
from importlib import import_module
from importlib.resources import files
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from pleura.engine.cpu import HANDOVER
from pleura.errors import PleuraError
from pleura.progress import say

CPU = "cpu"
VARIABLE = "PLEURA_DEVICE"
PROVIDER = "CUDAExecutionProvider"
# TF32 keeps 10 bits of each factor, and no model was checked in it.
OPTIONS = {"use_tf32": "0", "cudnn_conv_algo_search": "HEURISTIC"}


def chosen_device() -> str:
    """Either "cpu" or "cuda:N"."""
    return _choose(os.environ.get(VARIABLE, "").strip().lower() or "auto")


@cache
def _choose(asked: str) -> str:
    if not re.fullmatch(r"auto|cpu|cuda(:[0-9]+)?", asked):
        raise PleuraError(f"{VARIABLE} is auto, cpu, cuda or cuda:N, not {asked!r}")
    if asked == CPU or (asked == "auto" and not _is_installed()):
        return CPU
    if not _is_installed():
        raise PleuraError(
            f'{VARIABLE}={asked} needs onnxruntime-gpu. In Pleura\'s folder, run: pip install ".[gpu]"'
        )
    device = asked if ":" in asked else "cuda:0"
    try:
        OnGpu((files(_runtime()) / "datasets" / "sigmoid.onnx").read_bytes(), device)
    except Exception as error:
        if asked != "auto":
            raise PleuraError(f"{VARIABLE}={asked}, but that GPU cannot be used: {error}") from error
        say(f"Predicting on the CPU, since no GPU can be used: {error}")
        return CPU
    say(f"Predicting on the GPU {device}, in float32. {VARIABLE}=cpu chooses the CPU.")
    return device


def _is_installed() -> bool:
    """Told without importing it, since the build for CPUs has the same name."""
    package = find_spec("onnxruntime")
    return bool(package and package.origin and any(Path(package.origin).parent.glob("capi/*providers_cuda*")))


class OnGpu:
    def __init__(self, graph: bytes, device: str) -> None:
        runtime = _runtime()
        settings = runtime.SessionOptions()
        settings.log_severity_level = 3  # errors
        settings.intra_op_num_threads = 1  # the cores are for decoding
        provider = PROVIDER, OPTIONS | {"device_id": device.removeprefix("cuda:")}
        self._session = runtime.InferenceSession(graph, settings, [provider], enable_fallback=False)
        if PROVIDER not in self._session.get_providers():  # it would go on without, and slowly
            raise RuntimeError("ONNX Runtime could not load NVIDIA's driver, CUDA or cuDNN")
        self._input = self._session.get_inputs()[0].name
        self._outputs = [output.name for output in self._session.get_outputs() if output.name != HANDOVER]

    def __call__(self, inputs: NDArray[Any]) -> tuple[NDArray[Any], ...]:
        return tuple(self._session.run(self._outputs, {self._input: inputs}))


@cache
def _runtime() -> Any:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read as it loads; the call below alone would come too late
    runtime = import_module("onnxruntime")
    runtime.disable_telemetry_events()
    with redirect_stdout(sys.stderr):  # standard output is for results
        runtime.preload_dlls()  # CUDA and cuDNN, where pip installed them
    return runtime
