"""The one training loop."""

import copy
import math
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import timedelta

import numpy as np
import torch

from pleura.datasets.cache import Films
from pleura.datasets.manifest import Rows
from pleura.errors import PleuraError
from pleura.evaluation.metrics import mean_auroc
from pleura.networks.classifier import Classifier
from pleura.parallel import thread_map
from pleura.progress import say, track
from pleura.recipes.neural import NeuralRecipe
from pleura.training.augmentation import augment
from pleura.training.calibration import calibrated_loss
from pleura.training.hardware import fastest_layout, mixed_precision
from pleura.training.losses import many_label_loss, one_label_loss

WARM_UP = 0.1  # the share of a cosine schedule in which the rate rises
STATISTICS_SAMPLE = 512


@dataclass(frozen=True)
class Epoch:
    number: int
    loss: float
    validation_loss: float
    calibrated_loss: float
    validation_auroc: float
    seconds: float


def learning_rate(recipe: NeuralRecipe, epochs_done: float) -> float:
    if recipe.schedule == "step":
        return max(recipe.lr * 0.1 ** (epochs_done // 20), 1e-8)
    share = epochs_done / recipe.epochs
    if share < WARM_UP:
        return recipe.lr * max(share / WARM_UP, 0.04)
    return recipe.lr * (1 + math.cos(math.pi * (share - WARM_UP) / (1 - WARM_UP))) / 2


def best_epoch(history: list[Epoch]) -> Epoch:
    return min(history, key=lambda epoch: epoch.calibrated_loss)


class Trainer:
    """Trains a network on some films, and keeps a running average of its weights."""

    def __init__(self, network: Classifier, recipe: NeuralRecipe, films: Films, device: torch.device) -> None:
        self.recipe, self.films, self.device = recipe, films, device
        sample = films.pixels(range(0, len(films), math.ceil(len(films) / STATISTICS_SAMPLE)))
        # A whole number and a power of two, so that standardised grey values are exact in bfloat16.
        network.mean.fill_(round(sample.mean()))
        network.deviation.fill_(2 ** round(math.log2(max(sample.std(dtype=np.float32), 1))))
        self.network = network.to(device, memory_format=fastest_layout(device))  # type: ignore[call-overload]
        self.average = copy.deepcopy(self.network).eval().requires_grad_(False)
        self._state, self._average_state = (
            [tensor for tensor in module.state_dict().values() if tensor.is_floating_point()]
            for module in (self.network, self.average)
        )
        kind = {"adam": torch.optim.Adam, "adamw": torch.optim.AdamW}[recipe.optimizer]
        self.optimizer = kind(network.parameters(), recipe.lr, weight_decay=recipe.weight_decay, fused=True)
        self._loss = one_label_loss if films.manifest.exclusive else many_label_loss

    def fit(self, validation: Films) -> tuple[Classifier, list[Epoch]]:
        """The network of the epoch that does best on validation, on the CPU, and each epoch's figures."""
        history: list[Epoch] = []
        best = copy.deepcopy(self.average).cpu()
        for number in range(1, self.recipe.epochs + 1):
            start = time.monotonic()
            loss = self.train_epoch(number)
            epoch = Epoch(number, loss, *self._validate(validation), time.monotonic() - start)
            history.append(epoch)
            if best_epoch(history) is epoch:
                best.load_state_dict(self.average.state_dict())
            left = timedelta(seconds=round(epoch.seconds * (self.recipe.epochs - number)))
            say(
                f"Epoch {number}/{self.recipe.epochs}: loss {loss:.3f}, validation AUROC "
                f"{epoch.validation_auroc:.3f}, {len(self.films) / epoch.seconds:.0f} images/s, {left} left"
            )
        return best, history

    def train_epoch(self, number: int) -> float:
        """One pass over the films. Returns the mean loss."""
        recipe = self.recipe
        # Whole batches only: batch norm and the loss's weights are unsteady on a small remainder.
        steps = max(len(self.films) // recipe.batch_size, 1)
        order = torch.randperm(len(self.films)).numpy()[: steps * recipe.batch_size]
        batches = self._batches(self.films, np.split(order, steps))
        total = torch.zeros((), device=self.device)
        self.network.train()
        for step, (canvases, labels) in enumerate(track(batches, f"Epoch {number}/{recipe.epochs}", steps)):
            epochs_done = number - 1 + step / steps
            self.optimizer.param_groups[0]["lr"] = learning_rate(recipe, epochs_done)
            logits = self._logits(self.network, augment(canvases, recipe.augmentation, recipe.size))
            loss = self._loss(logits, labels, weighted=recipe.loss == "weighted")
            self.optimizer.zero_grad()
            loss.backward()
            self.optimizer.step()
            total += loss.detach()
            # The average reaches back over a share of the steps so far, however long the run.
            weight = 1 / (1 + recipe.averaging * epochs_done * steps)
            torch._foreach_lerp_(self._average_state, self._state, weight)
        return _finite(total.item() / steps)

    @torch.no_grad()
    def _validate(self, films: Films) -> tuple[float, float, float]:
        """Loss, calibrated loss and mean AUROC."""
        rows = np.array_split(np.arange(len(films)), math.ceil(len(films) / self.recipe.batch_size))
        inputs = (augment(canvases, "none", self.recipe.size) for canvases, _ in self._batches(films, rows))
        logits = torch.cat([self._logits(self.average, images) for images in inputs]).cpu()
        labels = films.manifest.labels
        loss = _finite(
            self._loss(logits, torch.from_numpy(labels), weighted=self.recipe.loss == "weighted").item()
        )
        exclusive = films.manifest.exclusive
        scores = (logits.log_softmax(1) if exclusive else logits).double().numpy()
        return loss, calibrated_loss(scores, labels, exclusive=exclusive), mean_auroc(labels, scores)

    def _logits(self, network: Classifier, images: torch.Tensor) -> torch.Tensor:
        with mixed_precision(self.device):
            logits: torch.Tensor = network(images.to(memory_format=fastest_layout(self.device)))[0]
        return logits.float()

    def _batches(self, films: Films, batches: Iterable[Rows]) -> Iterator[tuple[torch.Tensor, torch.Tensor]]:
        """Canvases and labels, read from the cache while the previous batch computes."""
        loaded = thread_map(
            lambda rows: (films.pixels(rows), films.manifest.labels[rows]), batches, threads=1
        )
        for pixels, labels in loaded:
            yield (
                torch.from_numpy(pixels).to(self.device)[:, None].float(),
                torch.from_numpy(labels).to(self.device),
            )


def _finite(loss: float) -> float:
    if not math.isfinite(loss):
        raise PleuraError("The loss is no longer a number, so no model was written. Try a lower --set lr=...")
    return loss
