"""Features of a region's values: their statistics, and the directions of their gradients (HOG)."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
CELLS, ORIENTATIONS = 2, 9
HOG = [f"{row}{column}_{20 * turn:03}" for row in "tb" for column in "lr" for turn in range(ORIENTATIONS)]


def first_order(values: Array, levels: Array) -> dict[str, float]:
    """IBSI's intensity statistics, with the entropy and uniformity of the grey levels."""
    low, p10, p25, median, p75, p90, high = np.percentile(values, (0, 10, 25, 50, 75, 90, 100)).tolist()
    mean = values.mean() if low < high else low
    away = values - mean
    squares = away * away
    variance, energy = squares.mean(), values @ values
    usual = values[(values >= p10) & (values <= p90)]
    shares = np.bincount(levels) / len(levels)
    shares = shares[shares > 0]
    return {
        "mean": mean,
        "variance": variance,
        "skewness": _ratio(squares @ away / len(values), variance**1.5),
        "kurtosis": squares @ squares / len(values) / variance**2 - 3 if variance else 0,
        "median": median,
        "minimum": low,
        "percentile_10": p10,
        "percentile_90": p90,
        "maximum": high,
        "interquartile_range": p75 - p25,
        "range": high - low,
        "mean_absolute_deviation": np.abs(away).mean(),
        "robust_mean_absolute_deviation": np.abs(usual - usual.mean()).mean() if len(usual) else 0,
        "median_absolute_deviation": np.abs(values - median).mean(),
        "coefficient_of_variation": _ratio(variance**0.5, mean),
        "quartile_coefficient_of_dispersion": _ratio(p75 - p25, p75 + p25),
        "energy": energy,
        "root_mean_square": (energy / len(values)) ** 0.5,
        "entropy": shares @ np.log2(1 / shares),
        "uniformity": shares @ shares,
    }


def hog(values: Array, mask: Array, spacing: Array) -> dict[str, float]:
    """One block of 2 x 2 cells over the region's box, from in-slice gradients at the region's own pixels.

    Both arrays are 3D, and reach a pixel past the region wherever the image does.
    """
    rows, columns = (_cells(np.asarray(mask.any(axis=others))) for others in ((0, 2), (0, 1)))
    first_bin = (rows[:, None] * CELLS + columns) * ORIENTATIONS
    block = np.zeros(len(HOG))
    for stored, inside in zip(values, mask, strict=True):
        plane, (down, across) = stored.astype(np.float64), np.zeros((2, *stored.shape))
        down[1:-1] = (plane[2:] - plane[:-2]) / spacing[-2]
        across[:, 1:-1] = (plane[:, 2:] - plane[:, :-2]) / spacing[-1]
        known = inside & np.isfinite(down + across)  # a neighbour outside the region may be NaN
        down, across = down[known], across[known]
        turn = (np.degrees(np.arctan2(down, across)) // (180 / ORIENTATIONS)).astype(int) % ORIENTATIONS
        block += np.bincount(first_bin[known] + turn, np.hypot(down, across), len(HOG))
    if block.any():  # Dalal and Triggs's L2-Hys
        block = np.minimum(block / np.linalg.norm(block), 0.2)
        block /= np.linalg.norm(block)
    return dict(zip(HOG, block.tolist(), strict=True))


def _cells(filled: Array) -> Array:
    """The cell of each row or column, given which of them the region touches."""
    first, last = filled.nonzero()[0][[0, -1]]
    return np.asarray((np.arange(len(filled)) - first) * CELLS // (last - first + 1))


def _ratio(above: float, below: float) -> float:
    return above / below if below else 0
