"""Intervals from resampling patients, for any figure that can be made of sums over images."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import csr_array

RESAMPLES = 1000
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
        self._patient_of_row = np.unique(patients, return_inverse=True)[1]
        count = self._patient_of_row.max() + 1
        random = np.random.default_rng(0)
        self.times_drawn = np.ones((count, 1 + resamples), np.float32)
        for draw in range(1, 1 + resamples):
            self.times_drawn[:, draw] = np.bincount(random.integers(count, size=count), minlength=count)

    def sums(self, values: ArrayLike, bins: ArrayLike = 0, count: int = 1) -> Draws:
        """(count, draws): in each draw, the sum of the rows' values in each bin."""
        values, bins, patients = np.broadcast_arrays(values, bins, self._patient_of_row)
        used = values != 0
        shape = (count, len(self.times_drawn))
        by_patient = csr_array((values[used].astype(np.float32), (bins[used], patients[used])), shape=shape)
        return np.asarray(by_patient @ self.times_drawn, np.float64)


def estimate(draws: Draws) -> Estimate:
    """The percentile interval, widened where needed to hold the figure itself."""
    value, resampled = float(draws[0]), draws[1:][~np.isnan(draws[1:])]
    if np.isnan(value):
        return Estimate(None, None, None)
    low, high = np.percentile(resampled, [2.5, 97.5]) if len(resampled) else (value, value)
    return Estimate(value, min(float(low), value), max(float(high), value))


def ratio(numerator: ArrayLike, denominator: ArrayLike) -> Draws:
    """NaN where the denominator is 0."""
    return np.asarray(np.divide(numerator, np.where(np.equal(denominator, 0), np.nan, denominator)))


def defined_mean(draws: list[Draws]) -> Draws:
    """In each draw, the mean of the figures that are defined in it."""
    return ratio(np.nansum(draws, axis=0), (~np.isnan(draws)).sum(axis=0))
