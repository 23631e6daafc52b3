"""The rate of learning over the epochs, and what is noted of each."""

import math
from dataclasses import dataclass

from pleura.recipes.neural import Course

WARM_UP = 0.1  # the share of a cosine schedule in which the rate rises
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
