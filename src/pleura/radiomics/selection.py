"""The subset of features that an optimiser finds fittest."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pleura.errors import PleuraError
from pleura.radiomics.optimisers import METHODS, minimise

SELECTORS = (*METHODS, "none")


@dataclass(frozen=True)
class Selection:
    chosen: NDArray[np.intp]
    """Column indices in rising order; at least one."""
    convergence: NDArray[np.float64]
    """The best fitness so far, after each evaluation. Empty where nothing was searched."""


def select(
    features: NDArray[Any],
    labels: NDArray[Any],
    groups: ArrayLike,
    method: str = "wbfo",
    *,
    evaluations: int = 6000,
    seed: int = 0,
) -> Selection:
    """Choose columns of (rows, features) for (rows, classes) of 1, 0 or NaN. Give it training rows only.

    `labels` may also be each row's class, as text. Rows of one group, such as a patient, stay together in the
    cross-validation that scores a subset.
    """
    features, groups = np.asarray(features, float), np.asarray(groups)
    labels = np.asarray(labels).reshape(len(labels), -1)
    if labels.shape[1] == 1 and all(isinstance(label, str) for label in labels.flat):
        labels = labels == np.unique(labels)
    try:
        labels = labels.astype(float)
    except (TypeError, ValueError):
        raise PleuraError("Selection needs labels of 1, 0 or NaN, or a class name for every row.") from None
    if method not in SELECTORS:
        raise PleuraError(f"There is no selector {method!r}. There are: {', '.join(SELECTORS)}")
    if features.ndim != 2 or not features.size or not len(features) == len(labels) == len(groups):
        raise PleuraError("Selection needs a table of features, and labels and a group for each of its rows.")
    if not np.isfinite(features).all() or not np.isin(labels[~np.isnan(labels)], (0, 1)).all():
        raise PleuraError("Selection needs finite features, and labels of 1, 0 or NaN.")
    count = features.shape[1]
    if method == "none":
        return Selection(np.arange(count), np.empty(0))

    from pleura.radiomics.fitness import Fitness

    fitness = Fitness(features, labels, groups, seed)
    found = minimise(fitness, np.zeros(count), np.ones(count), method, evaluations=evaluations, seed=seed)
    return Selection(
        np.flatnonzero((found.point > 0.5) | (found.point == found.point.max())), found.convergence
    )
