"""Co-occurrence (GLCM) and run-length (GLRLM) features as IBSI defines them, averaged over directions.

A region is a flat array of grey levels from 1 up, with a border of 0, so that a direction is one offset.
"""

from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pleura.preprocessing.compiling import kernel

Array = NDArray[Any]

GLCM = (
    *("joint_maximum", "joint_average", "joint_variance", "joint_entropy", "difference_average"),
    *("difference_variance", "difference_entropy", "sum_average", "sum_variance", "sum_entropy"),
    *("angular_second_moment", "contrast", "dissimilarity", "inverse_difference"),
    *("normalised_inverse_difference", "inverse_difference_moment", "normalised_inverse_difference_moment"),
    *("inverse_variance", "correlation", "autocorrelation", "cluster_tendency", "cluster_shade"),
    *("cluster_prominence", "information_correlation_1", "information_correlation_2"),
)
GLRLM = (
    *("short_runs_emphasis", "long_runs_emphasis", "low_grey_level_run_emphasis"),
    *("high_grey_level_run_emphasis", "short_run_low_grey_level_emphasis"),
    *("short_run_high_grey_level_emphasis", "long_run_low_grey_level_emphasis"),
    *("long_run_high_grey_level_emphasis", "grey_level_non_uniformity"),
    *("normalised_grey_level_non_uniformity", "run_length_non_uniformity"),
    *("normalised_run_length_non_uniformity", "run_percentage", "grey_level_variance"),
    *("run_length_variance", "run_entropy"),
)
# One of each opposite pair of neighbours, as (slice, row, column). The first four lie within a slice.
DIRECTIONS = np.array([step for step in product((-1, 0, 1), repeat=3) if step > (0, 0, 0)])
GLCM_COUNT, GLRLM_COUNT = len(GLCM), len(GLRLM)


def texture(levels: Array, mask: Array, *, across_slices: bool) -> tuple[dict[str, float], dict[str, float]]:
    """The GLCM and GLRLM features. `mask` is 3D, and `levels` holds the grey level of each of its voxels."""
    glcm, glrlm = _averages(levels, np.ascontiguousarray(mask), DIRECTIONS[: 13 if across_slices else 4])
    return dict(zip(GLCM, glcm.tolist(), strict=True)), dict(zip(GLRLM, glrlm.tolist(), strict=True))


@kernel(error_model="numpy")
def _averages(levels: Array, mask: Array, directions: Array) -> tuple[Array, Array]:
    depth, height, width = mask.shape
    row, plane = width + 2, (height + 2) * (width + 2)
    grid, places = np.zeros((depth + 2) * plane, np.uint16), np.empty(len(levels), np.uint64)
    ends, count = np.zeros(depth + 1, np.int64), 0
    for z in range(depth):
        for y in range(height):
            for x in range(width):
                if mask[z, y, x]:
                    places[count] = (z + 1) * plane + (y + 1) * row + x + 1
                    grid[places[count]] = levels[count]
                    count += 1
        ends[z + 1] = count
    if len(directions) > 4:
        ends = np.array([0, count])

    top = levels.max()
    pairs = np.zeros((top + 1, top + 1), np.uint32)
    runs = np.zeros((max(depth, height, width) + 1, top + 1), np.uint32)
    carried = np.zeros(len(grid), np.uint32)  # the length of the run that goes on from each voxel
    glcm, glrlm, with_pairs, with_runs = np.zeros(GLCM_COUNT), np.zeros(GLRLM_COUNT), 0, 0
    for part in range(len(ends) - 1):
        inside = places[ends[part] : ends[part + 1]]
        for step in directions[: len(directions) if len(inside) else 0]:
            offset = np.uint64(step[0] * plane + step[1] * row + step[2])
            longest = _count(grid, inside, offset, pairs, runs, carried)
            with_pairs += _add_glcm(pairs, glcm)
            with_runs += 1
            _add_glrlm(runs[: longest + 1], len(inside), glrlm)
    if not with_pairs:  # no two voxels touch: each is its own neighbour
        for level in levels:
            pairs[level, level] += 1
        with_pairs = _add_glcm(pairs, glcm)
    return glcm / with_pairs, glrlm / with_runs


@kernel()
def _count(grid: Array, inside: Array, offset: Any, pairs: Array, runs: Array, carried: Array) -> int:
    """Fill both matrices in one pass with no branch, and return the longest run."""
    longest = np.uint64(0)
    for place in inside:
        level, following = grid[place], grid[place + offset]
        length = carried[place - offset] + np.uint64(1)
        goes_on = np.uint64(following == level)
        carried[place] = length * goes_on
        pairs[level, following] += 1
        runs[length, level] += np.uint64(1) - goes_on
        longest = max(longest, length)
    return np.int64(longest)  # type: ignore[return-value]


@kernel(error_model="numpy")
def _add_glcm(pairs: Array, totals: Array) -> int:
    """Add the symmetric matrix's features to the totals and clear it. Returns 0 if it was empty, else 1."""
    top = len(pairs) - 1
    margin, differences, sums = np.zeros(top + 1), np.zeros(top), np.zeros(2 * top + 1)
    total = largest = squares = information = 0.0
    for i in range(1, top + 1):
        for j in range(i, top + 1):
            count = float(pairs[i, j] + pairs[j, i])
            if count:
                cells = 1 if i == j else 2
                margin[i] += count
                margin[j] += count * (cells - 1)
                differences[j - i] += cells * count
                sums[i + j] += cells * count
                total += cells * count
                largest = max(largest, count)
                squares += cells * count**2
                information += cells * _times_log(count)
    pairs[:] = 0
    if not total:
        return 0

    joint_entropy = max(np.log2(total) - information / total, 0.0)
    mean, variance, _, _, entropy = _moments(margin, total)
    difference, difference_variance, _, _, difference_entropy = _moments(differences, total)
    sum_mean, sum_variance, shade, prominence, sum_entropy = _moments(sums, total)
    inverse = inverse_normalised = moment = moment_normalised = inverse_variance = 0.0
    for k in range(top):
        share = differences[k] / total
        if share:
            inverse += share / (1 + k)
            inverse_normalised += share / (1 + k / top)
            moment += share / (1 + k**2)
            moment_normalised += share / (1 + (k / top) ** 2)
            inverse_variance += share / k**2 if k else 0.0
    covariance = sum_variance / 2 - variance
    shared = max(2 * entropy - joint_entropy, 0.0)  # IBSI's HXY1 and HXY2 both equal twice HX
    correlation, information_1, information_2 = 1.0, 0.0, 0.0  # of a flat region
    if variance:
        correlation = covariance / variance
        information_1, information_2 = -shared / entropy, np.sqrt(1 - np.exp(-2 * shared))
    features = (
        largest / total, mean, variance, joint_entropy, difference,
        difference_variance, difference_entropy, sum_mean, sum_variance, sum_entropy,
        squares / total**2, difference_variance + difference**2, difference, inverse,
        inverse_normalised, moment, moment_normalised,
        inverse_variance, correlation, covariance + mean**2, sum_variance, shade,
        prominence, information_1, information_2,
    )  # fmt: skip
    for index, value in enumerate(features):
        totals[index] += value
    return 1


@kernel(error_model="numpy")
def _add_glrlm(runs: Array, voxels: int, totals: Array) -> None:
    """Add the features of a matrix of (length, level) to the totals, and clear it."""
    by_length, by_level = np.zeros(runs.shape[0]), np.zeros(runs.shape[1])
    short = long = low = high = short_low = short_high = long_low = long_high = information = 0.0
    for length in range(1, runs.shape[0]):
        dark = bright = 0.0
        for level in range(1, runs.shape[1]):
            count = float(runs[length, level])
            if count:
                by_length[length] += count
                by_level[level] += count
                dark += count / level**2
                bright += count * level**2
                information += _times_log(count)
        square = length**2
        short, long = short + by_length[length] / square, long + by_length[length] * square
        low, high = low + dark, high + bright
        short_low, short_high = short_low + dark / square, short_high + bright / square
        long_low, long_high = long_low + dark * square, long_high + bright * square
    runs[:] = 0

    total = by_length.sum()
    level_squares, length_squares = (by_level**2).sum() / total, (by_length**2).sum() / total
    features = (
        short / total, long / total, low / total, high / total,
        short_low / total, short_high / total, long_low / total, long_high / total,
        level_squares, level_squares / total, length_squares, length_squares / total,
        total / voxels, _moments(by_level, total)[1], _moments(by_length, total)[1],
        max(np.log2(total) - information / total, 0.0),
    )  # fmt: skip
    for index, value in enumerate(features):
        totals[index] += value


@kernel(error_model="numpy")
def _moments(counts: Array, total: float) -> tuple[float, float, float, float, float]:
    """Of a histogram's index: its mean, its second to fourth central moments, and its entropy."""
    mean = second = third = fourth = information = 0.0
    for index, count in enumerate(counts):
        mean += index * count
    mean /= total
    for index, count in enumerate(counts):
        away = index - mean
        second += count * away**2
        third += count * away**3
        fourth += count * away**4
        information += _times_log(count)
    return mean, second / total, third / total, fourth / total, max(np.log2(total) - information / total, 0.0)


SMALL_COUNTS = np.arange(1024) * np.log2(np.arange(1024).clip(1))


@kernel()
def _times_log(count: float) -> float:
    """count x log2(count). Most counts are small, and a table is faster than the logarithm."""
    return SMALL_COUNTS[int(count)] if count < len(SMALL_COUNTS) else count * np.log2(count)  # type: ignore[no-any-return]
