"""A few kilobytes for each image, by which copies and neighbouring slices are looked up."""

from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from pleura.datasets.checks.nearest import Vectors
from pleura.imaging.canvas import Pixels, resize

Plane = NDArray[Any]

SIDE = 56
LANDMARKS = 16
PATCH_OFFSETS = np.arange(-7, 8, 2)
MARGIN = 9
CENTRAL = np.outer(*[np.hanning(SIDE)[MARGIN:-MARGIN].astype(np.float32)] * 2)
LAYOUT_SIDE = 40
INT8_SCALE = 40


class Fingerprints(NamedTuple):
    places: NDArray[np.int8]
    """(images, LANDMARKS, 2): x and y, out of SIDE, of the spots that stand out most. A crop keeps most."""
    patches: Vectors
    """(images, LANDMARKS, 64): the pattern around each."""
    layouts: Vectors
    """(images, LAYOUT_SIDE ** 2): where the edges of the whole image lie."""


def fingerprint(films: list[Pixels]) -> Fingerprints:
    smalls = [square(square(film, 2 * SIDE), SIDE) for film in films]
    patterns = np.stack([pattern(small, 1.0, 2.0) for small in smalls])
    strength = (np.stack([_peaks(each) for each in patterns]) * CENTRAL).reshape(len(films), -1)
    strongest = np.argpartition(-strength, LANDMARKS)[:, :LANDMARKS]
    y, x = np.add(np.divmod(strongest, SIDE - 2 * MARGIN), MARGIN)
    around = (PATCH_OFFSETS[:, None] * SIDE + PATCH_OFFSETS).ravel()
    centres = (np.arange(len(films))[:, None] * SIDE + y) * SIDE + x
    patches = patterns.take(centres[..., None] + around)
    patches[np.take_along_axis(strength, strongest, 1) <= 0] = 0
    layouts = np.stack([cv2.resize(each, (LAYOUT_SIDE, LAYOUT_SIDE)).ravel() for each in patterns])
    return Fingerprints(np.stack([x, y], -1).astype(np.int8), _int8(patches), _int8(layouts))


def square(film: Pixels, side: int) -> Pixels:
    """Stretched to a square, so that a copy in other proportions looks the same."""
    return resize(film, side, side)


def pattern(pixels: Plane, fine: float, coarse: float, floor: float = 0.5) -> Plane:
    """The detail between two blurs, at even contrast everywhere: free of brightness, contrast and gamma.

    Detail of less than `floor` grey levels stays faint.
    """
    plane = pixels.astype(np.float32)
    detail = blur(plane, fine) - blur(plane, coarse)
    window = 2 * round(2 * coarse) + 1
    return cv2.divide(detail, cv2.sqrt(cv2.blur(detail * detail, (window, window)) + floor**2))


def blur(plane: Plane, sigma: float) -> Plane:
    width = 2 * round(2.5 * sigma) + 1
    return cv2.GaussianBlur(plane, (width, width), sigma)


def _peaks(plane: Plane) -> Plane:
    """The strength of each spot that is the strongest near it, else 0. Ridges, like ribs, are weak."""
    smooth = blur(plane, 1.0)
    xx, yy, xy = (cv2.Sobel(smooth, -1, dx, dy) for dx, dy in ((2, 0), (0, 2), (1, 1)))
    strength = xx * yy - xy * xy
    peaks: Plane = strength * (strength == cv2.dilate(strength, np.ones((3, 3), np.uint8)))
    return peaks[MARGIN:-MARGIN, MARGIN:-MARGIN]


def _int8(patterns: Plane) -> Vectors:
    return np.asarray((patterns * INT8_SCALE).clip(-127, 127), np.int8)
