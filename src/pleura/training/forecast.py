"""How long a run of `auto` will take, from a few timed steps."""

import time
from typing import NamedTuple

import torch

from pleura.datasets.manifest import Manifest
from pleura.networks.classifier import Classifier
from pleura.parallel import cores
from pleura.recipes.auto import AutoRecipe
from pleura.training.gradients import SMALLEST_PIECE, TooLargeError
from pleura.training.guard import FEWEST_STEPS, MOST_STEPS
from pleura.training.hardware import fastest_layout, is_out_of_memory, mixed_precision

TIMED_STEPS = 3
AUGMENTING = 1.15  # a step with its augmentation and optimiser, against the network alone
SCORINGS = 7  # of each validation image after training, counting those in float32 twice
EXPORT_SECONDS, GUARD_STEP_SECONDS = 30, 0.03
DECODING_SECONDS = 0.02  # of a core, with the audit


class Images(NamedTuple):
    training: int
    validation: int
    test: int


class Forecast:
    def __init__(self, plan: AutoRecipe, manifest: Manifest, device: torch.device) -> None:
        self.images, self.device = self.counted(plan, manifest), device
        self._classes = len(manifest.classes)
        self._scoring, self._learning = _seconds_a_pixel(plan, self._classes, device)

    @staticmethod
    def counted(plan: AutoRecipe, manifest: Manifest) -> Images:
        """Nearly as the split will give them."""
        own = {part: int((manifest.splits == part).sum()) for part in ("val", "test")}
        shares = {"train": 1 - plan.validation - plan.test, "val": plan.validation, "test": plan.test}
        drawn = {part: share for part, share in shares.items() if not own.get(part)}
        pool = (len(manifest) - sum(own.values())) / sum(drawn.values())
        return Images(*(own.get(part) or max(round(pool * drawn[part]), 1) for part in shares))

    def minutes(self, plan: AutoRecipe) -> float:
        training, validation, test = self.images
        scoring = self._scoring * plan.size**2
        if plan.freeze:
            learning = scoring * (training * plan.views + validation)
        else:
            epoch = plan.balance * self._classes if isinstance(plan.balance, int) else training
            drawn = min(epoch, plan.steps * plan.batch_size or epoch)
            pixels = sum(plan.size_in(number + 1) ** 2 for number in range(plan.epochs))
            learning = AUGMENTING * self._learning * pixels * drawn + scoring * validation * plan.epochs
        guard = GUARD_STEP_SECONDS * min(max(training, FEWEST_STEPS), MOST_STEPS)
        finishing = EXPORT_SECONDS + guard + scoring * (SCORINGS * min(validation, 1024) + validation + test)
        return (DECODING_SECONDS * sum(self.images) / cores() + learning + finishing) / 60


def _seconds_a_pixel(plan: AutoRecipe, classes: int, device: torch.device) -> tuple[float, float]:
    """Of a forward pass, and of that with a backward pass."""
    network = plan.model_copy(update={"pretrained": False, "weights": ""}).network(classes)
    network.to(device, memory_format=fastest_layout(device))  # type: ignore[call-overload]
    if plan.freeze:
        network.trunk.requires_grad_(False)
    for count in (4 if device.type == "cpu" else 16, SMALLEST_PIECE):
        try:
            return _timed(network, torch.rand(count, 1, plan.size, plan.size, device=device) * 255)
        except RuntimeError as error:
            if not is_out_of_memory(error):
                raise
    raise TooLargeError(SMALLEST_PIECE)


def _timed(network: Classifier, images: torch.Tensor) -> tuple[float, float]:
    times = []
    for _ in range(TIMED_STEPS):
        start = time.perf_counter()
        with mixed_precision(images.device):
            loss = network.logits(images).sum()
        loss.item()  # waits for the device
        scored = time.perf_counter()
        loss.backward()
        images.sum().item()
        times.append((time.perf_counter() - start, scored - start))
    whole, forward = min(times)
    return forward / images.numel(), whole / images.numel()
