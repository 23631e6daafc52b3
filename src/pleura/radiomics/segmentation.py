"""Lungs and lesions by threshold and morphology. Planes are in HU, with square pixels; lengths are in mm."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from pleura.radiomics.frames import Plane

Mask = NDArray[np.bool_]

SOLID = -600  # HU: between lung and soft tissue
LEAST_CONTRAST = 100  # HU by which a crop's lesion exceeds the lung around it
SMALLEST_LUNG = 400  # square millimetres, which leaves out the windpipe
WALL_RADIUS = 30  # of the disc whose closing takes a lesion on the chest wall into the lung
OPENINGS = (2, 3.5, 6, 10)  # radii that part lesions from ever thicker vessels
NEAR_CENTRE = 5  # how far from a crop's centre its lesion may begin


class Lesion(NamedTuple):
    mask: Mask
    reason: str | None = None
    """Why the mask is empty; None if it is not."""

    @classmethod
    def none(cls, like: NDArray[Any], reason: str) -> "Lesion":
        return cls(np.zeros(like.shape, bool), reason)


def find_lungs(hu: Plane, pixel_mm: float) -> Mask:
    """The lungs of a whole slice, with what lies in them or on their walls. Empty where there are none."""
    air = _lung_air(hu, pixel_mm)
    if not air.any():
        return air
    # Each lung is closed alone, or the heart between them would be taken in.
    columns = np.flatnonzero(air.any(axis=0))
    across = np.arange(air.shape[1]) - (columns[0] + columns[-1]) / 2
    left_half = across < 0
    left = np.zeros_like(air)
    for part in regions(air):
        share = (part & left_half).sum() / part.sum()
        left |= part & (left_half if 0.2 < share < 0.8 else share > 0.5)  # lungs that touch are cut apart
    return _whole_lung(left, -across, pixel_mm) | _whole_lung(air & ~left, across, pixel_mm)


def lesion_in_slice(hu: Plane, lungs: Mask, pixel_mm: float) -> Lesion:
    """The solid region in the lungs that looks most like a lesion."""
    if not lungs.any():
        return Lesion.none(hu, "no lung was found in the slice")
    solid = lungs & (hu > SOLID)
    air, box = hu <= SOLID, cv2.boundingRect(lungs.astype(np.uint8))
    depth = _depth(solid)
    radii = [radius / pixel_mm for radius in OPENINGS if radius / pixel_mm < depth.max()]
    candidates = (part for radius in radii for part in regions(dilated(depth > radius, radius)))
    best = max(candidates, key=lambda part: _suspicion(part, air, box, pixel_mm), default=None)
    if best is None:
        return Lesion.none(hu, f"nothing solid in the lungs is {2 * OPENINGS[0]} mm wide")
    return Lesion(filled(dilated(best, 1.5 / pixel_mm) & solid))  # the opening wore its edge away


def lesion_in_crop(hu: Plane, pixel_mm: float) -> Lesion:
    """The region at the centre that is denser than lung, parted from the chest wall and from vessels."""
    lung = np.percentile(hu, 10)
    core = hu[_from_centre(hu) <= max(2 / pixel_mm, 1)].max()
    if core - lung < LEAST_CONTRAST:
        return Lesion.none(hu, "nothing at the crop's centre is denser than its surroundings")
    dense = hu > min(SOLID, lung + 0.4 * (core - lung))  # lower for ground glass
    inside = dense & closed(~dense, WALL_RADIUS / pixel_mm)
    lesion = at_centre(inside, pixel_mm)
    if lesion.reason:
        return lesion
    thickness = _depth(lesion.mask)[_from_centre(hu) <= max(NEAR_CENTRE / pixel_mm, 1)].max()
    trimmed = at_centre(dilated(opened(lesion.mask, 0.6 * thickness), 1) & lesion.mask, pixel_mm)
    return lesion if trimmed.reason else trimmed


def at_centre(mask: Mask, pixel_mm: float) -> Lesion:
    """The mask's region that is nearest to the centre."""
    distances = _from_centre(mask) * pixel_mm
    nearest = min(map(filled, regions(mask)), key=lambda part: distances[part].min(), default=mask)
    if not (distances[nearest] <= max(NEAR_CENTRE, pixel_mm)).any():
        return Lesion.none(mask, f"no lesion lies within {NEAR_CENTRE} mm of the crop's centre")
    return Lesion(nearest)


def regions(mask: Mask) -> Iterator[Mask]:
    count, labels = cv2.connectedComponents(mask.astype(np.uint8))
    return (labels == label for label in range(1, count))


def contours(mask: Mask) -> list[NDArray[Any]]:
    """Each region's outer corners, as (points, 2) of x and y."""
    found = cv2.findContours(mask.astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    return [points[:, 0] for points in found]


def enclosed(polygons: list[NDArray[Any]], shape: tuple[int, ...]) -> Mask:
    return np.asarray(cv2.fillPoly(np.zeros(shape, np.uint8), polygons, [1]), bool)


def filled(mask: Mask) -> Mask:
    return enclosed(contours(mask), mask.shape)


def dilated(mask: Mask, radius: float) -> Mask:
    """By a disc, in pixels. Distances make a large disc as cheap as a small one."""
    return _depth(~mask) <= radius


def opened(mask: Mask, radius: float) -> Mask:
    return dilated(_depth(mask) > radius, radius)


def closed(mask: Mask, radius: float) -> Mask:
    room = int(radius) + 2  # or the image's edge would hold the dilation in
    return ~opened(~np.pad(mask, room), radius)[room:-room, room:-room]


def _lung_air(hu: Plane, pixel_mm: float) -> Mask:
    """The large regions of air inside the body's hull, which holds lungs that the image's edge cuts too."""
    tissue = contours(opened(hu > SOLID, 3 / pixel_mm))  # without the table and the blanket
    if not tissue:
        return np.zeros(hu.shape, bool)
    body = _hull(max(tissue, key=cv2.contourArea), hu.shape)
    count, labels = cv2.connectedComponents((hu <= SOLID).view(np.uint8), connectivity=4)
    areas, within = (np.bincount(part.ravel(), minlength=count) for part in (labels, labels[body]))
    lung = (within >= 0.97 * areas) & (areas * pixel_mm**2 >= SMALLEST_LUNG)
    lung[0] = False
    return np.asarray(lung[labels.astype(np.intp)])


def _whole_lung(air: Mask, outward: NDArray[Any], pixel_mm: float) -> Mask:
    """`outward` is each column's distance from the chest's middle, towards this lung's ribs."""
    if not air.any():
        return air
    lung = filled(closed(air, WALL_RADIUS / pixel_mm))
    middle = outward[air.nonzero()[1]].mean()
    # A bay too wide to close holds the heart if it is on the inner side, and a mass if on the outer.
    for bay in regions(opened(_hull(np.concatenate(contours(air)), air.shape) & ~lung, 3 / pixel_mm)):
        if outward[bay.nonzero()[1]].mean() > middle:
            lung |= dilated(bay, 1.5)
    return filled(lung)


def _hull(points: NDArray[Any], shape: tuple[int, ...]) -> Mask:
    return enclosed([cv2.convexHull(points)], shape)


def _suspicion(part: Mask, air: Mask, box: Sequence[int], pixel_mm: float) -> float:
    """Thick, surrounded by lung, and far from the large vessels in the middle of the lungs' box."""
    x, y, width, height = cv2.boundingRect(part.view(np.uint8))
    reach = max(4 / pixel_mm, 2)
    left, top = max(x - int(reach), 0), max(y - int(reach), 0)
    window = np.s_[top : y + height + int(reach), left : x + width + int(reach)]
    part, distances = part[window], _depth(~part[window])
    free = air[window][(distances > 1) & (distances <= reach)].mean()
    place = np.add(np.argwhere(part).mean(axis=0)[::-1], (left, top))
    away = np.hypot(*((place - box[:2]) / box[2:] - 0.5))
    return float(_depth(part).max() * (free + 0.05) * away**1.5)


def _depth(mask: Mask) -> Plane:
    """Each pixel's distance from the nearest one outside the mask."""
    return np.asarray(cv2.distanceTransform(mask.astype(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE))


def _from_centre(like: NDArray[Any]) -> NDArray[np.float64]:
    down, across = (np.arange(length) - (length - 1) / 2 for length in like.shape)
    return np.asarray(np.hypot(down[:, None], across))
