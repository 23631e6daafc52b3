"""Near neighbours among many vectors, without comparing all pairs."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pleura.datasets.manifest import Rows

Vectors = NDArray[np.int8]

PIVOT_SAMPLE = 64


def leaves(vectors: Vectors, size: int, seed: int) -> Iterator[Rows]:
    """Deal the rows into sets of at most `size`, in which alike vectors tend to meet.

    Cuts are at medians, so the work is n log n even when all vectors are equal. Each seed cuts elsewhere.
    """
    random = np.random.default_rng(seed)
    pending = [np.arange(len(vectors))]
    while pending:
        rows = pending.pop()
        if len(rows) <= size:
            yield rows
            continue
        # One power step turns a random direction towards those in which the vectors differ most.
        sample = vectors[random.choice(rows, PIVOT_SAMPLE)].astype(np.float32)
        sample -= sample.mean(0)
        direction = (sample @ (sample[0] - sample[1])) @ sample
        heights = np.einsum("ij,j->i", vectors.take(rows, axis=0), direction)
        half = len(rows) // 2
        order = rows[np.argpartition(heights, half)]
        pending += [order[:half], order[half:]]


def unit(vectors: NDArray[Any]) -> NDArray[np.float32]:
    """Scaled to length 1, so that products are cosines. A vector of zeros stays one."""
    scaled = vectors.astype(np.float32)
    scaled /= np.sqrt(np.einsum("...j,...j->...", scaled, scaled) + 1e-6)[..., None]
    return scaled


def closest(similarity: NDArray[np.float32], count: int, least: ArrayLike) -> tuple[Rows, Rows]:
    """Rows and columns of each row's `count` highest entries above `least`. Overwrites those entries."""
    rows, found = np.arange(len(similarity)), []
    for _ in range(count):
        columns = similarity[rows].argmax(1)
        close = similarity[rows, columns] > np.broadcast_to(least, len(similarity))[rows]
        rows, columns = rows[close], columns[close]
        similarity[rows, columns] = -1
        found.append((rows, columns))
    rows, columns = np.concatenate(found, axis=1)
    return rows, columns
