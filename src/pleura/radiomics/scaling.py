"""Features on one scale, which no outlier can stretch."""

from dataclasses import astuple, dataclass
from statistics import NormalDist
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

SCORES = np.linspace(-2.5, 2.5, 21)  # standard normal, at which each feature's quantiles are kept


@dataclass(frozen=True)
class Scaling:
    """Maps each feature's quantiles in the training images to those of a normal distribution."""

    quantiles: list[list[float]]
    absent: list[float]
    """What stands for each feature where its region is empty."""
    spreads: list[float]
    """The standard deviation that each is given."""

    @classmethod
    def fitted(cls, features: Array, size: int, spreads: Array) -> Self:
        """No lesion is taken to be like the smallest ones. `size` is the column of the lesions' areas."""
        known = np.ma.masked_invalid(features)
        smallest = known[np.argsort(features[:, size])[: max(known[:, size].count() // 10, 1)]]
        absent = np.ma.median(smallest, axis=0).filled(0)
        absent[size] = 0
        shares = [NormalDist().cdf(score) for score in SCORES]
        return cls(
            np.quantile(known.filled(absent), shares, axis=0).T.tolist(), absent.tolist(), spreads.tolist()
        )

    def of(self, columns: Array) -> Self:
        return type(self)(*([own[at] for at in columns] for own in astuple(self)))

    def __call__(self, features: Array) -> Array:
        """(..., features) as float32."""
        columns = np.moveaxis(np.where(np.isnan(features), self.absent, features), -1, 0)
        return np.asarray(
            np.stack(list(map(_scores, columns, self.quantiles)), -1) * self.spreads, np.float32
        )


def _scores(values: Array, quantiles: list[float]) -> Array:
    knots, knot = np.unique(quantiles, return_inverse=True)  # equal quantiles share their mean score
    return np.asarray(np.interp(values, knots, np.bincount(knot, SCORES) / np.bincount(knot)))
