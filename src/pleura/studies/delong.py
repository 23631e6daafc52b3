"""DeLong's test for two models' AUROC on the same images, with a patient's images taken together."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr

from pleura.datasets.manifest import Rows

Array = NDArray[Any]


def delong(labels: Array, first: Array, second: Array, groups: Rows) -> float | None:
    """The two-sided p of the difference in mean AUROC. The arrays are (images, classes).

    Each image's part in the difference is summed by patient, and the variance is that of those sums. For one
    class and one image a patient, that is DeLong's own. None where a class has one patient on a side.
    """
    patients = np.unique(groups, return_inverse=True)[1]
    differences, parts = [], np.zeros(patients.max() + 1)
    for truth, *scores in zip(labels.T, first.T, second.T, strict=True):
        ill, well = truth == 1, truth == 0
        if not (ill.any() and well.any()):
            continue
        for own, other, sign in (ill, well, 1), (well, ill, -1):
            if (count := len(set(patients[own]))) < 2:
                return None
            gaps = sign * np.subtract(*(_placements(one[own], one[other]) for one in scores))
            sums = np.bincount(patients[own], gaps - gaps.mean(), len(parts))
            parts += sums / own.sum() * np.sqrt(count / (count - 1))
        differences.append(gaps.mean())
    if not differences:
        return None
    difference, spread = abs(np.sum(differences)), np.linalg.norm(parts)
    if spread < 1e-12:  # every image moves alike: not at all, or from all wrong to all right
        return 1.0 if difference < 1e-12 else None
    return float(2 * ndtr(-difference / spread))


def _placements(scores: Array, others: Array) -> Array:
    """The share of the others that each score beats; a tie is half."""
    ordered = np.sort(others)
    return (ordered.searchsorted(scores, "left") + ordered.searchsorted(scores, "right")) / (2 * len(others))
