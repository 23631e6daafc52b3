"""The one training loop."""

import copy
import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from typing import Generic, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from pleura.errors import PleuraError
from pleura.evaluation.calibration import calibrated_loss
from pleura.evaluation.metrics import running_figures
from pleura.inference.decisions import Floats
from pleura.networks.layers import paces
from pleura.progress import say, track
from pleura.recipes.neural import Course
from pleura.training.examples import Draw, Examples, balanced
from pleura.training.hardware import fastest_layout, mixed_precision
from pleura.training.losses import named_loss

WARM_UP = 0.1  # the share of a cosine schedule in which the rate rises
TIE = 2  # an epoch whose loss, summed over all validation images, is no further behind counts as the best
OPTIMIZERS: dict[str, Callable[..., torch.optim.Optimizer]] = {
    "adam": partial(torch.optim.Adam, fused=True),
    "adamw": partial(torch.optim.AdamW, fused=True),
    "adamax": torch.optim.Adamax,
    "nadam": torch.optim.NAdam,
    "rmsprop": partial(torch.optim.RMSprop, alpha=0.9),  # Keras's decay
}
Network = TypeVar("Network", bound=nn.Module)
"""One with a method `logits`."""
Figures = dict[str, float]


@dataclass(frozen=True)
class Epoch:
    number: int
    training: Figures
    """Loss, AUROC, precision, recall and accuracy, on the batches as they were trained on."""
    validation: Figures
    calibrated_loss: float
    seconds: float
    kept: bool
    """Until a later one is."""

    def to_dict(self) -> dict[str, float]:
        validation = {f"validation_{name}": value for name, value in self.validation.items()}
        rest = {"calibrated_loss": self.calibrated_loss, "seconds": self.seconds}
        return {"number": self.number, **self.training, **validation, **rest}


def learning_rate(course: Course, epochs_done: float) -> float:
    if course.schedule == "constant":
        return course.lr
    if course.schedule == "step":
        return max(course.lr * 0.1 ** (epochs_done // 20), 1e-8)
    share = epochs_done / course.epochs
    if share < WARM_UP:
        return course.lr * max(share / WARM_UP, 0.04)
    return course.lr * (1 + math.cos(math.pi * (share - WARM_UP) / (1 - WARM_UP))) / 2


def best_epoch(history: list[Epoch]) -> Epoch:
    return next(epoch for epoch in reversed(history) if epoch.kept)


class Trainer(Generic[Network]):
    """Trains a network on some examples, and keeps a running average of its weights."""

    def __init__(self, network: Network, course: Course, examples: Examples, device: torch.device) -> None:
        self.course, self.examples, self.device = course, examples, device
        self.network: Network = network.to(device, memory_format=fastest_layout(device))  # type: ignore[call-overload]
        self.average = copy.deepcopy(self.network).eval().requires_grad_(False)
        self._state, self._average_state = (
            [tensor for tensor in module.state_dict().values() if tensor.is_floating_point()]
            for module in (self.network, self.average)
        )
        groups = [{"params": own, "pace": pace} for pace, own in paces(network).items()]
        self.optimizer = OPTIMIZERS[course.optimizer](groups, course.lr, weight_decay=course.weight_decay)
        self._loss = partial(named_loss, course.loss, exclusive=examples.exclusive)
        self._trained = 0  # examples, in the last epoch

    def fit(self, validation: Examples) -> list[Epoch]:
        """Leave the network, on the CPU, with the weights of the epoch that does best on validation."""
        history: list[Epoch] = []
        for number in range(1, self.course.epochs + 1):
            start = time.monotonic()
            training = self.train_epoch(number)
            logits = logits_of(self.average, validation, self.course.batch_size, self.device)
            validated = self._figures(logits, validation.labels)
            after = calibrated_loss(logits, validation.labels, exclusive=validation.exclusive)
            kept = all(after <= earlier.calibrated_loss + TIE / len(validation) for earlier in history)
            epoch = Epoch(number, training, validated, after, time.monotonic() - start, kept)
            history.append(epoch)
            if kept:
                best = copy.deepcopy(self.average.state_dict())
            left = timedelta(seconds=round(epoch.seconds * (self.course.epochs - number)))
            say(
                f"Epoch {number}/{self.course.epochs}: loss {training['loss']:.3f}, validation AUROC "
                f"{validated['auroc']:.3f}, {self._trained / epoch.seconds:,.0f} images/s, {left} left"
            )
        self.network.cpu().eval().load_state_dict(best)
        say(f"Keeping epoch {best_epoch(history).number}")
        return history

    def train_epoch(self, number: int) -> Figures:
        course, draws = self.course, self._draws()
        labels = self.examples.labels[np.concatenate([draw.rows for draw in draws])]
        targets = torch.from_numpy(labels).to(self.device).chunk(len(draws))
        outputs = []
        self.network.train()
        batches = track(
            self.examples.batches(draws, self.device), f"Epoch {number}/{course.epochs}", len(draws)
        )
        for step, inputs in enumerate(batches):
            epochs_done = number - 1 + step / len(draws)
            for group in self.optimizer.param_groups:
                group["lr"] = group["pace"] * learning_rate(course, epochs_done)
            logits = _logits(self.network, inputs)
            self.optimizer.zero_grad()
            self._loss(logits, targets[step]).backward()
            self.optimizer.step()
            outputs.append(logits.detach())
            # The average reaches back over a share of the steps so far, however long the run.
            weight = 1 / (1 + course.averaging * epochs_done * len(draws))
            torch._foreach_lerp_(self._average_state, self._state, weight)
        self._trained = len(labels)
        return self._figures(torch.cat(outputs).cpu().double().numpy(), labels)

    def _draws(self) -> list[Draw]:
        """Whole batches only: batch norm and the loss's weights are unsteady on a small remainder."""
        draw, size = balanced(self.examples.labels, self.course.balance), self.course.batch_size
        steps = min(max(len(draw.rows) // size, 1), self.course.steps or len(draw.rows))
        return draw.take(torch.randperm(len(draw.rows)).numpy()[: steps * size]).split(size)

    def _figures(self, logits: Floats, labels: NDArray[np.float32]) -> Figures:
        loss = self._loss(torch.from_numpy(logits).float(), torch.from_numpy(labels)).item()
        if not (math.isfinite(loss) and np.isfinite(logits).all()):
            raise PleuraError(
                "The loss is no longer a number, so no model was written. Try a lower --set lr=..."
            )
        return {"loss": loss, **running_figures(labels, logits, exclusive=self.examples.exclusive)}


@torch.no_grad()
def logits_of(network: nn.Module, examples: Examples, batch_size: int, device: torch.device) -> Floats:
    batches = examples.batches(Draw.once(np.arange(len(examples))).split(batch_size), device)
    return torch.cat([_logits(network, inputs) for inputs in batches]).cpu().double().numpy()


def _logits(network: nn.Module, inputs: torch.Tensor) -> torch.Tensor:
    with mixed_precision(inputs.device):
        logits: torch.Tensor = network.logits(inputs)  # type: ignore[operator]
    return logits.float()
