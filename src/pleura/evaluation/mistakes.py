"""The images that a model is most surely wrong about."""

from typing import NamedTuple

import numpy as np

from pleura.classes import is_negative
from pleura.datasets.manifest import Rows
from pleura.evaluation.metrics import Scores


class Mistake(NamedTuple):
    row: int
    column: int


def worst_mistakes(scores: Scores, groups: Rows, most: int) -> dict[str, list[Mistake]]:
    """So many false positives and misses, no two of one patient. Classes take turns, so that none fills it.

    Without a threshold, they are the highest scores among negatives and the lowest among positives.
    """
    # To call an image normal wrongly is to miss its disease.
    sought = np.array(scores.reliable) & ~np.array([is_negative(name) for name in scores.classes])
    kinds = {
        "false_positives": ((scores.labels == 0) & (scores.positive | (not scores.decided)), -1),
        "misses": ((scores.labels == 1) & ~scores.positive, 1),
    }
    shown: set[int] = set()
    worst: dict[str, list[Mistake]] = {kind: [] for kind in kinds}
    for kind, (wrong, sign) in kinds.items():
        keys = np.where(wrong & sought, sign * scores.probabilities, np.inf)
        keys[np.isin(groups, list(shown))] = np.inf
        left = keys.copy()  # less the classes that have had this turn
        while len(worst[kind]) < most and np.isfinite(keys).any():
            if not np.isfinite(left).any():
                left = keys.copy()
            row, column = divmod(int(left.argmin()), left.shape[1])
            worst[kind].append(Mistake(row, column))
            shown.add(groups[row])
            keys[groups == groups[row]] = left[groups == groups[row]] = left[:, column] = np.inf
    return worst
