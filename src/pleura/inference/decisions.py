"""From logits to calibrated probabilities and decisions."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]


class Decisions(NamedTuple):
    """Each is (..., classes)."""

    probabilities: Floats
    thresholds: Floats
    positive: NDArray[np.bool_]


@dataclass(frozen=True)
class Calibration:
    """What was fitted on validation patients: one entry a class."""

    exclusive: bool
    slopes: list[float]
    offsets: list[float]
    thresholds: list[float]
    reliable: list[bool]

    def not_assessed(self, classes: Sequence[str]) -> list[str]:
        """The classes on which validation could not show the model to beat chance."""
        return [name for name, reliable in zip(classes, self.reliable, strict=True) if not reliable]

    def decide(self, logits: ArrayLike) -> Decisions:
        probabilities = activate(np.asarray(logits, np.float64) * self.slopes + self.offsets, self.exclusive)
        thresholds = np.broadcast_to(self.thresholds, probabilities.shape)
        if not self.exclusive:
            return Decisions(probabilities, thresholds, (probabilities >= thresholds) & self.reliable)
        # One class wins: the one furthest above its threshold, as a ratio.
        lift = probabilities / thresholds
        wins = np.arange(lift.shape[-1]) == lift.argmax(-1, keepdims=True)
        rival = np.where(wins, np.sort(lift)[..., -2:-1], lift.max(-1, keepdims=True))
        rest = np.where(wins, np.where(wins, 0, probabilities).sum(-1, keepdims=True), 1 - probabilities)
        # A class would tie with its strongest rival at these odds, the others keeping their proportions.
        odds = thresholds * rival / rest
        return Decisions(probabilities, odds / (1 + odds), wins & self.reliable)


def activate(logits: Floats, exclusive: bool) -> Floats:
    """Softmax for one class an image, sigmoids for many. Never exactly 0."""
    against = np.logaddexp.reduce(logits, axis=-1, keepdims=True) if exclusive else np.logaddexp(0, logits)
    return np.asarray(np.exp(np.maximum(logits - against, -200)))
