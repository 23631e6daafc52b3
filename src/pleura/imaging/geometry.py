"""Voxels in any order to the orientation that `Volume` and `Image` promise."""

from itertools import permutations
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pleura.imaging.image import UnreadableError

Affine = NDArray[np.float64]


def affine_from(steps: NDArray[Any], origin: NDArray[Any]) -> Affine:
    """`steps` has a row for each axis of the array: the move in patient millimetres from voxel to voxel."""
    affine = np.eye(4)
    affine[:3, :3], affine[:3, 3] = np.transpose(steps), origin
    if not np.isfinite(affine).all() or abs(np.linalg.det(affine)) < 1e-12:
        raise UnreadableError("its voxel size or orientation is missing or impossible")
    return affine


def oriented(voxels: NDArray[Any], affine: Affine) -> tuple[NDArray[Any], Affine]:
    """Swap and flip axes until they point, as nearly as can be, to the head, the back and the left."""
    cosines = (affine[:3, :3] / np.linalg.norm(affine[:3, :3], axis=0))[::-1]
    order = max(permutations(range(3)), key=lambda axes: np.abs(cosines[range(3), axes]).sum())
    voxels, affine = voxels.transpose(order), affine[:, [*order, 3]]
    for axis in np.flatnonzero(cosines[range(3), order] < 0).tolist():
        affine[:, 3] += affine[:, axis] * (voxels.shape[axis] - 1)
        affine[:, axis] *= -1
        voxels = np.flip(voxels, axis)
    return np.ascontiguousarray(voxels), affine
