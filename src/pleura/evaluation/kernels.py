"""The bootstrap's inner loops. Each follows all draws at once, and keeps nothing for a row it has passed."""

import numpy as np
from numpy.typing import NDArray

from pleura.datasets.manifest import Rows
from pleura.preprocessing.compiling import kernel

Floats = NDArray[np.float64]


@kernel()
def binned_sums(starts: Rows, patients: Rows, values: Floats, times_drawn: NDArray[np.uint8]) -> Floats:
    """A sparse matrix of (bins, patients) times `times_drawn`, of which SciPy would make a float copy."""
    sums = np.zeros((len(starts) - 1, times_drawn.shape[1]))
    for place in range(len(sums)):
        total = sums[place]
        for entry in range(starts[place], starts[place + 1]):
            value, times = values[entry], times_drawn[patients[entry]]
            for draw in range(len(total)):
                total[draw] += value * times[draw]
    return sums


@kernel(error_model="numpy")
def ranked_sums(
    starts: Rows, patients: Rows, is_positive: NDArray[np.bool_], times_drawn: NDArray[np.uint8]
) -> tuple[NDArray[np.int32], NDArray[np.int32], Floats, Floats]:
    """Goes down the rows, best score first; those from one of `starts` to the next are tied.

    For each draw: positives, negatives, the pairs in which the negative wins (half for a tie),
    and the sum of the precisions at the positives.
    """
    draws = times_drawn.shape[1]
    positives, negatives = np.zeros(draws, np.int32), np.zeros(draws, np.int32)
    tied, above = np.zeros(draws, np.int32), np.zeros(draws, np.int32)
    lost, precisions = np.zeros(draws), np.zeros(draws)
    for place in range(len(starts) - 1):
        has_positive = is_positive[starts[place]]  # they come first among their ties
        if has_positive:
            for draw in range(draws):
                tied[draw], above[draw] = 0, negatives[draw]
        for row in range(starts[place], starts[place + 1]):
            total, times = tied if is_positive[row] else negatives, times_drawn[patients[row]]
            for draw in range(draws):
                total[draw] += times[draw]
        if has_positive:
            for draw in range(draws):
                positives[draw] += tied[draw]
                new, true, false = float(tied[draw]), float(positives[draw]), float(negatives[draw])
                lost[draw] += new * (above[draw] + false) / 2
                precisions[draw] += new * true / max(true + false, 1.0)
    return positives, negatives, lost, precisions
