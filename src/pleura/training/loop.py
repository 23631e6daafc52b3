"""The one training loop."""

import copy
import math
import time
from collections.abc import Callable
from dataclasses import asdict
from datetime import timedelta
from functools import partial
from pathlib import Path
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
from pleura.training.batches import logits_of, own_batches
from pleura.training.checkpoints import (
    Checkpoint,
    State,
    load_optimizer_state,
    next_checkpoint,
    optimizer_state,
)
from pleura.training.epochs import Epoch, Figures, best_epoch, learning_rate
from pleura.training.examples import Draw, Examples, balanced
from pleura.training.gradients import SMALLEST_PIECE, Gradients
from pleura.training.hardware import fastest_layout, seed_from, send
from pleura.training.losses import named_loss
from pleura.training.steps import STEPS_A_CHECK, DivergedError
from pleura.training.team import ALONE, AT_WORK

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


class Trainer(Generic[Network]):
    """Trains a network on some examples, and keeps a running average of its weights.

    Random numbers are seeded by the epoch, the step and the place in the batch. So a step is the same in a
    resumed run, and however many processes share it.
    """

    def __init__(self, network: Network, course: Course, examples: Examples, device: torch.device) -> None:
        self.course, self.examples, self.device = course, examples, device
        self.team = ALONE if examples.light else AT_WORK.get()
        self._seed = int(self.team.from_first(b"%d" % torch.randint(2**31, ())))
        self.network: Network = network.to(device, memory_format=fastest_layout(device))  # type: ignore[call-overload]
        self.team.copy_first(self.network.state_dict().values())
        self.average = copy.deepcopy(self.network).eval().requires_grad_(False)
        self._state, self._average_state = (
            [tensor for tensor in module.state_dict().values() if tensor.is_floating_point()]
            for module in (self.network, self.average)
        )
        groups = [{"params": own, "pace": pace} for pace, own in paces(network).items()]
        self.optimizer = OPTIMIZERS[course.optimizer](groups, course.lr, weight_decay=course.weight_decay)
        self._loss = partial(named_loss, course.loss, exclusive=examples.exclusive)
        self.gradients = Gradients(self.network, examples, self._loss, device)
        self._trained = 0  # examples, in the last epoch
        examples.keep_on(device)

    def fit(self, validation: Examples) -> list[Epoch]:
        """Leave the network, on the CPU, with the weights of the epoch that does best on validation."""
        file, epochs = next_checkpoint(), self.course.epochs
        history, best = self._restore(file)
        validation.keep_on(self.device)
        for number in range(len(history) + 1, epochs + 1):
            start = time.monotonic()
            training = self.train_epoch(number, self._seconds_after(history[-1]) if history else 0)
            size = max(self.course.batch_size // (self.team.size * self.gradients.pieces), 1)
            logits = logits_of(self.average, validation, size, self.device, self.team)
            validated = self._figures(logits, validation.labels)
            after = calibrated_loss(logits, validation.labels, exclusive=validation.exclusive)
            kept = all(after <= earlier.calibrated_loss + TIE / len(validation) for earlier in history)
            epoch = Epoch(number, training, validated, after, time.monotonic() - start, kept)
            history.append(epoch)
            if kept:
                best = copy.deepcopy(self.average.state_dict())
            if file:
                states = {"network": self.network.state_dict(), "average": self.average.state_dict()}
                states |= {"best": best, "optimizer": optimizer_state(self.optimizer)}
                Checkpoint([asdict(one) for one in history], states).save(file)
            left = timedelta(seconds=round(self._seconds_after(epoch)))
            say(
                f"Epoch {number}/{epochs}: loss {training['loss']:.3f}, validation AUROC "
                f"{validated['auroc']:.3f}, {self._trained / epoch.seconds:,.0f} images/s, {left} left"
            )
        self.network.zero_grad()
        self.network.cpu().eval().load_state_dict(best)
        self.examples.kept = validation.kept = None
        seed_from((self._seed,), self.device)  # for what follows, whether or not epochs were skipped
        say(f"Keeping epoch {best_epoch(history).number}")
        return history

    def train_epoch(self, number: int, seconds_left: float = 0) -> Figures:
        """`seconds_left` is how long training is expected to go on, which decides whether to compile."""
        course, team = self.course, self.team
        seed_from((self._seed, number), self.device)
        self.examples.begin_epoch(number)
        draws = self._draws()
        labels = self.examples.labels[np.concatenate([draw.rows for draw in draws])]
        targets = send(labels, self.device).unflatten(0, (len(draws), -1))
        outputs, own = torch.zeros_like(targets), team.share_of(targets.shape[1])
        self.network.train()
        self.gradients.begin_epoch(len(draws), seconds_left)
        batches = own_batches(self.examples, draws, own, (self._seed, number), self.device)
        for step, batch in enumerate(track(batches, f"Epoch {number}/{course.epochs}", len(draws))):
            epochs_done = number - 1 + step / len(draws)
            for group in self.optimizer.param_groups:
                group["lr"] = group["pace"] * learning_rate(course, epochs_done)
            outputs[step, own.start : own.stop] = self.gradients.compute(batch, targets[step], own.start)
            team.add_up(self.gradients.flat)
            # A NaN stays in the weights, so an occasional look finds it, and a GPU is seldom waited for.
            if step % STEPS_A_CHECK == 0 and not self.gradients.flat.sum().isfinite():
                raise DivergedError
            self.optimizer.step()
            # The average reaches back over a share of the steps so far, however long the run.
            weight = 1 / (1 + course.averaging * epochs_done * len(draws))
            torch._foreach_lerp_(self._average_state, self._state, weight)
        team.copy_first([*self.network.buffers(), *self.average.buffers()])  # batch norm's statistics
        logits = team.add_up(outputs).flatten(0, 1).cpu().double().numpy()
        self.gradients.release()
        self._trained = len(labels)
        return self._figures(logits, labels)

    def _seconds_after(self, epoch: Epoch) -> float:
        later = range(epoch.number + 1, self.course.epochs + 1)
        return epoch.seconds * sum(map(self.examples.effort, later)) / self.examples.effort(epoch.number)

    def _restore(self, file: Path | None) -> tuple[list[Epoch], State]:
        """The epochs that are done, and the best one's weights."""
        content = self.team.from_first(file.read_bytes() if file and file.exists() else b"")
        if not content:
            return [], {}
        history, states = Checkpoint.parse(content, file)
        self.network.load_state_dict(states["network"])
        self.average.load_state_dict(states["average"])
        load_optimizer_state(self.optimizer, states["optimizer"])
        say(f"Going on after epoch {len(history)} of {self.course.epochs}")
        return [Epoch(**epoch) for epoch in history], states["best"]

    def _draws(self) -> list[Draw]:
        """Whole batches only: batch norm and the loss's weights are unsteady on a small remainder."""
        draw, size = balanced(self.examples.labels, self.course.balance), self.course.batch_size
        if self.team.size > 1 and min(size, len(draw.rows)) < SMALLEST_PIECE * self.team.size:
            raise PleuraError(
                f"{self.team.size} processes share each batch, so batch_size and the training images "
                f"must be at least {SMALLEST_PIECE * self.team.size}"
            )
        steps = min(max(len(draw.rows) // size, 1), self.course.steps or len(draw.rows))
        return draw.take(torch.randperm(len(draw.rows)).numpy()[: steps * size]).split(size)

    def _figures(self, logits: Floats, labels: NDArray[np.float32]) -> Figures:
        loss = self._loss(torch.from_numpy(logits).float(), torch.from_numpy(labels)).item()
        if not (math.isfinite(loss) and np.isfinite(logits).all()):
            raise DivergedError
        return {"loss": loss, **running_figures(labels, logits, exclusive=self.examples.exclusive)}
