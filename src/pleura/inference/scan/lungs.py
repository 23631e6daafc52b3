"""The aerated lungs, told from the air around the patient, the table, the windpipe and gas in the gut."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from pleura.inference.scan.grid import Grid, Mask

STEP_MM = 2.0
AERATED = -400  # HU
# Lung, with its vessels, is denser than gas. A region as narrow as the windpipe must be clearly so; one wider
# than the gut may be emphysema, and is judged with its neighbours.
AREAS_MM2, LEAST_DENSITY = (600, 4000), (-910, -965, -np.inf)
OPEN_AIR = -930  # lung that is not walled in must be denser than clothes and foam
EMPHYSEMA = -950  # most of a lung is denser, and some of even the worst; gas is not
MOST_GAS_ML = 500
LEAST_IN_BODY = 0.3  # foam in the table lies outside its hull; so does much of a lung in a narrow view
LEAST_CORE_ML = 30
LEAST_SHARE = 0.05  # of the larger lung


def find_lungs(grid: Grid) -> Mask:
    """Empty where the scan shows none."""
    air, body = np.stack([_air_and_body(plane, grid.step) for plane in grid.hu], axis=1)
    parts, count = ndimage.label(air)
    core = np.stack([_core(plane) for plane in air])
    cells = np.bincount(parts[core], minlength=count + 1)
    dense, within = (
        np.bincount(parts[core], which, count + 1) / np.maximum(cells, 1)
        for which in (grid.hu[core] > EMPHYSEMA, body[core])
    )
    millilitres = cells * grid.step**3 / 1000
    millilitres *= (dense > np.where(millilitres > MOST_GAS_ML, 0.1, 0.5)) & (within > LEAST_IN_BODY)
    return np.asarray((millilitres >= max(LEAST_CORE_ML, LEAST_SHARE * millilitres.max()))[parts])


def within_ribs(lungs: Mask) -> Mask:
    """The lungs with what lies between and below them: the mediastinum, the spine and the diaphragm."""
    hulls = map(_hull, np.logical_or.accumulate(lungs[::-1]))
    return np.stack([_core(hull, 9) for hull in hulls])[::-1]  # clear of the ribs, and of masses on them


def _air_and_body(hu: NDArray[np.int16], step: float) -> tuple[Mask, Mask]:
    """One slice's air that may be lung, and the patient's convex hull.

    Dropping pure gas here parts the lungs from the mouth and the gut.
    """
    air, seen = hu < AERATED, _field_of_view(hu)
    body = _hull(_core(~air & seen))  # the table's shell, tubes and blankets are too thin to count
    found = np.zeros_like(air)
    # A lung that the field of view cuts is open at its edge. Where that edge cannot be seen, the hull is one.
    for region in (seen, body):
        count, parts = cv2.connectedComponents((air & region).view(np.uint8), connectivity=4)
        core = _core(parts > 0, 3)
        area, cells, within, edge = (
            np.bincount(parts[where], minlength=count)
            for where in (parts > 0, core, body, region & ~_core(region, 3))
        )
        density = np.bincount(parts[core], hu[core], count) / np.maximum(cells, 1)
        walled = (edge == 0) & (density > np.take(LEAST_DENSITY, np.digitize(area * step**2, AREAS_MM2)))
        cut = (density > OPEN_AIR) & (cells > 4 * edge)
        found |= ((walled | cut) & (area > 0) & (within > area / 10))[parts]
    return found, body


def _field_of_view(hu: NDArray[np.int16]) -> Mask:
    """All but the padding, which is one value that reaches from a corner."""
    parts = cv2.connectedComponents((hu == hu[0, 0]).view(np.uint8))[1]
    corners = parts[[0, 0, -1, -1], [0, -1, 0, -1]]
    return _core(~np.isin(parts, corners[corners > 0]), 3)


def _hull(mask: Mask) -> Mask:
    hull = np.zeros(mask.shape, np.uint8)
    if (points := cv2.findNonZero(mask.view(np.uint8))) is not None:
        cv2.fillConvexPoly(hull, cv2.convexHull(points), [1])
    return hull.view(bool)


def _core(mask: NDArray[Any], width: int = 5) -> Mask:
    """Without its rim, where cells are mixed with what lies around."""
    square = np.ones((width, width), np.uint8)
    return cv2.erode(mask.view(np.uint8), square, borderValue=[0]).view(bool)
