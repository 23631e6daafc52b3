"""A scan on cubic cells, so that every size is in millimetres, and the filters that work on it."""

from dataclasses import dataclass
from typing import Any, Self

import cv2
import numpy as np
from numpy.typing import NDArray

from pleura.imaging.image import Volume

Mask = NDArray[np.bool_]
Values = NDArray[np.float32]
AIR, DENSEST = -1024, 100  # HU. Padding becomes air; bone, metal and contrast become soft tissue


@dataclass(frozen=True)
class Grid:
    hu: NDArray[np.int16]
    step: float
    origin: NDArray[np.float64]
    """The first cell's centre, in millimetres from the scan's first voxel along the array's axes."""

    @classmethod
    def of(cls, volume: Volume, step: float, box: NDArray[Any] | None = None) -> Self:
        """The whole scan, or its part between two corners given in millimetres."""
        spacing = np.array(volume.spacing)
        first, last = np.zeros(3, int), np.array(volume.hu.shape)
        if box is not None:
            first, last = (np.rint(corner / spacing + 0.5).astype(int).clip(0, last) for corner in box)
        voxels = volume.hu[tuple(map(slice, first, last))]
        _, down, across = spacing / step
        method = cv2.INTER_AREA if max(down, across) < 1 else cv2.INTER_LINEAR
        planes = [
            cv2.resize(plane.clip(AIR, DENSEST), None, fx=across, fy=down, interpolation=method)
            for plane in voxels
        ]
        depths = (np.arange(len(planes)) + 0.5) * spacing[0]
        hu = np.empty((max(round(len(planes) * spacing[0] / step), 1), *planes[0].shape), np.int16)
        for index, cells in enumerate(hu):
            weights = 1 - np.abs(depths - (index + 0.5) * step) / max(spacing[0], 0.75 * step)
            near = np.flatnonzero(weights > 0)
            cells[:] = sum(planes[at] * np.float32(weights[at] / weights[near].sum()) for at in near)
        return cls(hu, step, (first - 0.5) * spacing + step / 2)

    def halved(self) -> Self:
        hu = np.pad(self.hu, [(0, size % 2) for size in self.hu.shape], "edge")
        hu = hu[::2] + hu[1::2]
        hu = hu[:, ::2] + hu[:, 1::2]
        return type(self)((hu[..., ::2] + hu[..., 1::2]) // 8, 2 * self.step, self.origin + self.step / 2)

    def take(self, mask: Mask, source: "Grid") -> Mask:
        """A mask that lies on another grid, on this one."""
        for axis, size in enumerate(self.hu.shape):
            places = (self.origin[axis] + self.step * np.arange(size) - source.origin[axis]) / source.step
            mask = mask.take(np.rint(places).astype(int), axis, mode="clip")
        return mask


def blurred(values: Values, sigma: float) -> Values:
    """Mirrored at the ends, so that a nodule which the scan cuts is still round."""
    kernel, one = cv2.getGaussianKernel(2 * round(3 * sigma) + 1, sigma), np.ones(1)
    rows = values.reshape(len(values), -1)
    result = cv2.sepFilter2D(rows, -1, one, kernel).reshape(values.shape)
    for plane in result:
        plane[:] = cv2.sepFilter2D(plane, -1, kernel, kernel)
    return np.asarray(result, np.float32)


def dilated(mask: Mask, radius: float) -> Mask:
    """By a ball, in cells. Distances within slices make it many times faster than a footprint would be."""
    result = np.zeros_like(mask)
    reach = int(radius)
    for index, plane in enumerate(mask):
        if plane.any():
            distances = cv2.distanceTransform((~plane).view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_5)
            for other in range(max(index - reach, 0), min(index + reach + 1, len(mask))):
                result[other] |= distances <= (radius**2 - (other - index) ** 2) ** 0.5
    return result
