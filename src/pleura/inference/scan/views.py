"""Plane sections through a point of a scan, shown as LUNA16's patches are."""

from itertools import combinations
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import map_coordinates

from pleura.imaging.canvas import Pixels
from pleura.imaging.image import Volume

SIDE = 40
PIXEL_MM = 0.7  # the patches keep their scans' own pixels, of about this size
WINDOW = (-1000, 400)
LARGEST_SHOWN_MM = 18  # larger things are shown smaller, so that their edges stay in view


def _planes() -> NDArray[np.float64]:
    """(9, 2, 3): the row and column directions of a cube's planes of symmetry. The axial one is first."""
    axes = np.eye(3)[::-1]
    upright = [(b, a) for a, b in combinations(axes, 2)]
    tilted = [
        (axes[at], (axes[at - 1] + sign * axes[at - 2]) / 2**0.5) for at in range(3) for sign in (1, -1)
    ]
    return np.array([*upright, *tilted])


PLANES = _planes()


def sections(
    volume: Volume, centre: NDArray[Any], planes: NDArray[Any], side: int, pixel_mm: float
) -> NDArray[np.int16]:
    """(planes, side, side) in HU. `centre` is in millimetres from the first voxel, along the array's axes."""
    offsets = (np.arange(side) - (side - 1) / 2) * pixel_mm
    down, across = planes.transpose(1, 2, 0)[..., None, None]
    points = centre[:, None, None, None] + down * offsets[:, None] + across * offsets
    voxels = points / np.reshape(volume.spacing, (3, 1, 1, 1))
    return np.asarray(map_coordinates(volume.hu, voxels, order=1, mode="mirror"))


def views(volume: Volume, centre: NDArray[Any], diameter_mm: float) -> Pixels:
    """The network's input: (planes, 1, SIDE, SIDE)."""
    hu = sections(volume, centre, PLANES, SIDE, PIXEL_MM * max(diameter_mm / LARGEST_SHOWN_MM, 1))
    low, high = WINDOW
    return np.asarray(np.rint((hu.clip(low, high) - low) * (255 / (high - low))), np.uint8)[:, None]


def view_weights(slice_mm: float, diameter_mm: float) -> NDArray[np.float64]:
    """They sum to 1. A section across the slices counts for less where few slices hold the thing."""
    steepness = (PLANES[..., 0] ** 2).sum(axis=1)
    weights = 1 / (1 + steepness * (3 * slice_mm / diameter_mm) ** 2)
    return np.asarray(weights / weights.sum())
