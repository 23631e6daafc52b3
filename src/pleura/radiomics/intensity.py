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
    down, across = np.zeros((2, *values.shape))
    down[:, 1:-1] = (values[:, 2:] - values[:, :-2]) / spacing[-2]
    across[:, :, 1:-1] = (values[:, :, 2:] - values[:, :, :-2]) / spacing[-1]
    down, across = down[mask], across[mask]
    turn = (np.degrees(np.arctan2(down, across)) // (180 / ORIENTATIONS)).astype(int) % ORIENTATIONS
    row, column = ((at - at.min()) * CELLS // (np.ptp(at) + 1) for at in np.nonzero(mask)[1:])
    block = np.bincount((row * CELLS + column) * ORIENTATIONS + turn, np.hypot(down, across), len(HOG))
    if block.any():  # Dalal and Triggs's L2-Hys
        block = np.minimum(block / np.linalg.norm(block), 0.2)
        block /= np.linalg.norm(block)
    return dict(zip(HOG, block.tolist(), strict=True))


def _ratio(above: float, below: float) -> float:
    return above / below if below else 0
