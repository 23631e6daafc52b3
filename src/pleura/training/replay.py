"""CUDA graphs: a step's thousands of small kernels are recorded once, then launched as one."""

import warnings
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

import torch

from pleura.progress import say

WARM_UP = 3  # plain calls before recording, in which cuDNN and the compiler make their choices
Shapes = tuple[torch.Size, ...]


class Recording(NamedTuple):
    graph: torch.cuda.CUDAGraph
    inputs: list[torch.Tensor]
    output: torch.Tensor


class Replayed:
    """Does `work` once for each call. Work that cannot be recorded is done in the plain way."""

    def __init__(self, work: Callable[..., torch.Tensor]) -> None:
        self.failed = False
        self.recordings: dict[Shapes, Recording] = {}
        self._work, self._stream = work, torch.cuda.Stream()
        self._calls: Counter[Shapes] = Counter()

    def __call__(self, *inputs: torch.Tensor) -> torch.Tensor:
        shapes = tuple(tensor.shape for tensor in inputs)
        self._calls[shapes] += 1
        if self._calls[shapes] == WARM_UP + 1 and not self.failed:
            try:
                self.recordings[shapes] = self._record(inputs)
            except RuntimeError as error:
                self.failed = True
                say(f"Going on without CUDA graphs, which failed: {str(error).splitlines()[0]}")
        if shapes not in self.recordings:
            return self._plainly(inputs)
        graph, recorded_inputs, output = self.recordings[shapes]
        for recorded, tensor in zip(recorded_inputs, inputs, strict=True):
            recorded.copy_(tensor)
        graph.replay()
        return output.clone()

    def forget(self) -> None:
        """Free the recordings' memory. Later calls record anew."""
        self.recordings.clear()
        self._calls.clear()

    def _plainly(self, inputs: tuple[torch.Tensor, ...]) -> torch.Tensor:
        """On the stream that records, since libraries set up their workspaces for each stream."""
        self._stream.wait_stream(torch.cuda.current_stream())
        try:
            with torch.cuda.stream(self._stream):
                # Copies have the recording's strides, so that compiled work is not compiled again in it.
                return self._work(*(tensor.clone() for tensor in inputs))
        finally:
            torch.cuda.current_stream().wait_stream(self._stream)

    def _record(self, inputs: tuple[torch.Tensor, ...]) -> Recording:
        """Recording computes nothing."""
        graph, own = torch.cuda.CUDAGraph(), [tensor.clone() for tensor in inputs]
        generator = torch.cuda.default_generators[torch.cuda.current_device()]
        random_state, sync_mode = generator.clone_state(), torch.cuda.get_sync_debug_mode()
        try:
            # A broken recording restores neither the stream nor the generator by itself.
            with (
                warnings.catch_warnings(action="ignore"),
                torch.cuda.stream(self._stream),
                torch.cuda.graph(graph, stream=self._stream, capture_error_mode="thread_local"),
            ):
                torch.cuda.set_sync_debug_mode("error")  # stops a wait for the GPU before it breaks anything
                try:
                    return Recording(graph, own, self._work(*own))
                finally:
                    torch.cuda.set_sync_debug_mode(sync_mode)
        except RuntimeError:
            generator.graphsafe_set_state(random_state)
            raise
