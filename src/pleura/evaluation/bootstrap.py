"""Intervals from resampling patients, for any figure that can be made of sums over images."""

from copy import copy
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import csr_array

RESAMPLES = 1000
DRAWS_AT_ONCE = 64  # a cache line of each patient's row
FEW_CELLS = 400_000  # up to so many rows times draws, NumPy has finished before Numba has loaded
ENDS = np.array([0.025, 0.975])
Draws = NDArray[np.float64]
"""Its last axis holds a figure for the data as it is, then one for each resample."""


class Estimate(NamedTuple):
    """A figure and its 95% interval. None where the data does not define it."""

    value: float | None
    low: float | None
    high: float | None


class Bootstrap:
    """Draws whole patients with replacement. Every figure uses the same draws, so figures can be combined."""

    def __init__(self, patients: NDArray[Any], resamples: int = RESAMPLES) -> None:
        self.patient_of_row = np.unique(patients, return_inverse=True)[1]
        count = self.patient_of_row.max() + 1
        self.is_small = len(patients) * (1 + resamples) <= FEW_CELLS
        random = np.random.default_rng(0)
        self.times_drawn = np.ones((count, 1 + resamples), np.uint8)
        for first in range(1, 1 + resamples, DRAWS_AT_ONCE):
            columns = self.times_drawn[:, first : first + DRAWS_AT_ONCE].T
            drawn = (random.integers(count, size=count) for _ in columns)
            columns[:] = np.array([np.bincount(each, minlength=count).astype(np.uint8) for each in drawn])

    def take(self, rows: NDArray[Any]) -> Self:
        """The same draws, for the rows given by index or by mask."""
        part = copy(self)
        part.patient_of_row = self.patient_of_row[rows]
        return part

    def sums(self, values: ArrayLike, bins: ArrayLike = 0, count: int = 1) -> Draws:
        """(count, draws): in each draw, the sum of the rows' values in each bin."""
        values, bins, patients = np.broadcast_arrays(values, bins, self.patient_of_row)
        used = values != 0
        shape = (count, len(self.times_drawn))
        summed = csr_array((values[used].astype(np.float64), (bins[used], patients[used])), shape=shape)
        if self.is_small:
            return np.asarray(summed @ self.times_drawn)
        from pleura.evaluation.kernels import binned_sums

        starts, patients = summed.indptr.astype(np.intp), summed.indices.astype(np.intp)
        return np.asarray(binned_sums(starts, patients, summed.data, self.times_drawn))


def estimate(draws: Draws) -> Estimate:
    """The percentile interval, widened where needed to hold the figure itself."""
    value, resampled = float(draws[0]), np.sort(draws[1:][~np.isnan(draws[1:])])
    if np.isnan(value):
        return Estimate(None, None, None)
    if not len(resampled):
        return Estimate(value, value, value)
    # As np.percentile, which takes many times as long on so few numbers.
    low, high = np.interp(ENDS * (len(resampled) - 1), np.arange(len(resampled)), resampled)
    return Estimate(value, min(float(low), value), max(float(high), value))


def ratio(numerator: ArrayLike, denominator: ArrayLike) -> Draws:
    """NaN where the denominator is 0."""
    return np.asarray(np.divide(numerator, np.where(np.equal(denominator, 0), np.nan, denominator)))


def defined_mean(draws: list[Draws]) -> Draws:
    """In each draw, the mean of the figures that are defined in it."""
    return ratio(np.nansum(draws, axis=0), (~np.isnan(draws)).sum(axis=0))
