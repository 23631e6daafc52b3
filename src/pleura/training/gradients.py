"""The gradient of one batch: the same whether it is taken at once, in pieces or by several processes."""

import gc
from collections.abc import Callable
from itertools import accumulate

import torch
from torch import nn

from pleura.errors import PleuraError
from pleura.progress import say
from pleura.training.examples import Batch, Examples
from pleura.training.hardware import is_out_of_memory, mixed_precision
from pleura.training.replay import Replayed

SMALLEST_PIECE = 2  # batch norm needs two images
RECORDING_REPAYS = 32  # steps an epoch
COMPILING_REPAYS = 400  # seconds to go. On an H100, DenseNet-121 compiles in 138 s and then takes 37% less
ALIGNMENT = 16  # values; fused kernels are slow on tensors that start elsewhere
Scorer = Callable[..., tuple[torch.Tensor, torch.Tensor | None]]


class TooLargeError(PleuraError):
    def __init__(self, images: int) -> None:
        super().__init__(
            f"The device runs out of memory even on {images} images at a time. "
            "Free its memory, or take a smaller --set size=... or backbone."
        )


class Gradients:
    """Owns the `grad` of each parameter that learns, as views of one tensor, `flat`."""

    def __init__(
        self,
        network: nn.Module,
        examples: Examples,
        loss: Callable[[torch.Tensor, torch.Tensor], torch.Tensor],
        device: torch.device,
    ) -> None:
        self._network, self._examples, self._loss = network, examples, loss
        self._parameters = [parameter for parameter in network.parameters() if parameter.requires_grad]
        *starts, end = accumulate(
            (one.numel() + -one.numel() % ALIGNMENT for one in self._parameters), initial=0
        )
        self.flat = torch.zeros(end, device=device)
        self._views = [
            self.flat.as_strided(parameter.shape, parameter.stride(), start)
            for parameter, start in zip(self._parameters, starts, strict=True)
        ]
        for parameter, view in zip(self._parameters, self._views, strict=True):
            parameter.grad = view
        self.pieces = 1
        """A batch is taken in so many."""
        self.may_compile = device.type == "cuda" and not examples.light
        self.replayed = Replayed(self._add) if self.may_compile else None
        self._replays = False
        self._last_shape: torch.Size | None = None
        self._compiled: dict[torch.Size, Scorer] = {}

    def begin_epoch(self, steps: int, seconds_left: float) -> None:
        """Only inputs shaped like the last epoch's are compiled for, so a passing size costs nothing."""
        self._replays = steps >= RECORDING_REPAYS
        shape = self._last_shape
        if self.may_compile and seconds_left > COMPILING_REPAYS and shape and shape not in self._compiled:
            say("Compiling the network, which takes minutes and repays them")
            try:
                self._compiled[shape] = torch.compile(self._examples.score, dynamic=False)
            except RuntimeError as error:  # as on a Python that the compiler does not know
                self._stop_compiling(error)

    def release(self) -> None:
        """Free what was recorded. It holds the memory of a whole step, and that epoch's Python values."""
        if self.replayed:
            self.replayed.forget()

    def compute(self, batch: Batch, labels: torch.Tensor, first: int) -> torch.Tensor:
        """Set the gradients that these images add to a whole batch's, and return their logits.

        `labels` are the whole batch's, and the images are its rows from `first` on.
        """
        self._last_shape = batch[0].shape[1:]
        places = torch.arange(first, first + len(batch[0]), device=labels.device)
        while True:
            self.flat.zero_()
            add = self.replayed if self.replayed and self._replays else self._add
            pieces = zip(*(tensor.tensor_split(self.pieces) for tensor in (places, *batch)), strict=True)
            try:
                return torch.cat([add(labels, *piece) for piece in pieces])
            except Exception as error:  # the compiler's have no common class; one of our own comes again
                if is_out_of_memory(error):
                    self._halve(len(places))
                elif self._compiled:
                    self._stop_compiling(error)
                else:
                    raise
            self.release()  # only here, where the error no longer holds the failed pass's tensors
            gc.collect()
            torch.cuda.empty_cache()

    def _add(self, labels: torch.Tensor, places: torch.Tensor, *batch: torch.Tensor) -> torch.Tensor:
        with mixed_precision(labels.device):
            score = self._compiled.get(batch[0].shape[1:], self._examples.score)
            logits, further = score(self._network, *batch)
        logits = logits.float()
        # A loss weighs each image by the whole batch's labels, but never by another image's logits.
        # So zeros can stand in for those.
        loss = self._loss(logits.new_zeros(labels.shape).index_copy(0, places, logits), labels)
        if further is not None:
            loss = loss + further.float().sum() / len(labels)
        torch._foreach_add_(self._views, torch.autograd.grad(loss, self._parameters, materialize_grads=True))
        return logits.detach()

    def _halve(self, images: int) -> None:
        most = images // SMALLEST_PIECE
        if self.pieces >= most:
            raise TooLargeError(-(-images // self.pieces)) from None
        self.pieces = min(2 * self.pieces, most)
        say(f"Out of memory. Taking each batch in {self.pieces} pieces, whose gradients are added up")

    def _stop_compiling(self, error: Exception) -> None:
        self.may_compile = False
        self._compiled.clear()
        say(f"Going on without compiling, which failed: {(str(error) or repr(error)).splitlines()[0]}")
