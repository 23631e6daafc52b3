"""How long a run of `auto` will take, from a few timed steps."""

import time
from typing import NamedTuple

import torch

from pleura.datasets.manifest import Manifest
from pleura.parallel import cores
from pleura.recipes.auto import AutoRecipe
from pleura.training.guard import FEWEST_STEPS, MOST_STEPS
from pleura.training.hardware import fastest_layout, mixed_precision

TIMED_STEPS = 3
AUGMENTING = 1.15  # a step with its augmentation and optimiser, against the network alone
SCORINGS = 6  # of each validation image after training, counting those in float32 twice
EXPORT_SECONDS, GUARD_STEP_SECONDS = 30, 0.03
DECODING_SECONDS = 0.02  # of a core, with the audit


class Images(NamedTuple):
    training: int
    validation: int
    test: int


class Forecast:
    def __init__(self, plan: AutoRecipe, manifest: Manifest, device: torch.device) -> None:
        self.images, self.device = self.counted(plan, manifest), device
        self._scoring, self._learning = _seconds_a_pixel(plan, len(manifest.classes), device)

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
            drawn = min(training, plan.steps * plan.batch_size or training)
            pixels = sum(plan.size_in(epoch + 1) ** 2 for epoch in range(plan.epochs))
            learning = AUGMENTING * self._learning * pixels * drawn + scoring * validation * plan.epochs
        guard = GUARD_STEP_SECONDS * min(max(training, FEWEST_STEPS), MOST_STEPS)
        finishing = EXPORT_SECONDS + guard + scoring * (SCORINGS * min(validation, 1024) + validation + test)
        return (DECODING_SECONDS * sum(self.images) / cores() + learning + finishing) / 60


def _seconds_a_pixel(plan: AutoRecipe, classes: int, device: torch.device) -> tuple[float, float]:
    """Of a forward pass, and of that with a backward pass."""
    network = plan.model_copy(update={"pretrained": False, "weights": ""}).network(classes)
    network.to(device, memory_format=fastest_layout(device))  # type: ignore[call-overload]
    images = torch.rand(4 if device.type == "cpu" else 16, 1, plan.size, plan.size, device=device) * 255
    times = []
    for _ in range(TIMED_STEPS):
        start = time.perf_counter()
        with mixed_precision(device):
            loss = network.logits(images).sum()
        loss.item()  # waits for the device
        scored = time.perf_counter()
        loss.backward()
        images.sum().item()
        times.append((time.perf_counter() - start, scored - start))
    whole, forward = min(times)
    return forward / images.numel(), whole / images.numel()
