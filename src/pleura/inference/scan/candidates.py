"""Places in the lungs that are denser than what lies around them in every direction."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import map_coordinates

from pleura.imaging.image import Volume
from pleura.inference.scan.grid import DENSEST, Grid, Mask, Values, blurred, dilated
from pleura.inference.scan.lungs import AERATED, within_ribs
from pleura.progress import track

SIZE_STEP = 2**0.5
SIGMAS_A_DIAMETER = 4.1  # a ball answers most to the difference of two blurs if it is this many finer sigmas
GROUND_GLASS = -600  # HU. Cut off here, vessels do not outshine a faint nodule
SOLID = -200  # HU. What is denser is left to the searches that cut nothing off
LEAST_CONTRAST = 22  # what a ball of 75 HU above the lung gives
MOST_ESCAPE = 0.9
MOST_PEAKS, MOST_A_SIZE = 15_000, 400  # they bound the work, however noisy the scan
MARGIN_MM = 10


class Search(NamedTuple):
    step_mm: float
    smallest_mm: float
    sizes: int
    ceiling: int = DENSEST


SEARCHES = (
    Search(1, 4, 3),
    *(Search(2, size, 1) for size in (11.3, 16, 22.6)),
    *(Search(4, size, 1) for size in (32, 45, 64)),
    Search(2, 5.7, 2, GROUND_GLASS),
    Search(2, 11.3, 3, GROUND_GLASS),
)


class Candidate(NamedTuple):
    centre: NDArray[np.float64]
    """In millimetres from the scan's first voxel, along the array's axes."""
    diameter_mm: float
    contrast: float
    escape: float
    """How much of its density goes on in the direction where most does: 0 for a ball, 1 for a vessel."""
    buried: float
    """The share of its surface that lies in the mediastinum or the diaphragm."""

    def touches(self, other: "Candidate") -> bool:
        return math.dist(self.centre, other.centre) < 0.6 * (self.diameter_mm + other.diameter_mm)


def find_candidates(volume: Volume, coarse: Grid, lungs: Mask) -> list[Candidate]:
    """`lungs` lies on `coarse`. One nodule is mostly found at several sizes."""
    ends = [np.flatnonzero(lungs.any(axis=others))[[0, -1]] for others in ((1, 2), (0, 2), (0, 1))]
    fine = Grid.of(volume, 1, coarse.origin + coarse.step * np.transpose(ends) + [[-MARGIN_MM], [MARGIN_MM]])
    near, inner = dilated(lungs, 1), within_ribs(lungs)
    pyramids = {ceiling: _pyramid(fine, ceiling) for ceiling in (DENSEST, GROUND_GLASS)}
    found: list[Candidate] = []
    for step, smallest, sizes, ceiling in track(SEARCHES, "Searching the lungs", len(SEARCHES)):
        grid, diameters = pyramids[DENSEST][step], smallest * SIZE_STEP ** np.arange(sizes)
        air = grid.take(near, coarse) & (grid.hu < AERATED)
        if air.any():
            # With the wall painted as lung, a nodule that sits on it is a blob like any other.
            wall, hu = _wall(air, 1.1 * diameters[-1] / step), pyramids[ceiling][step].hu
            painted = replace(grid, hu=np.where(wall, np.int16(np.median(hu[air][::7])), hu))
            sought = ~wall if ceiling == DENSEST else ~wall & (grid.hu < SOLID)
            found += _blobs(painted, diameters, sought, wall & grid.take(inner, coarse), volume.spacing[0])
    return found


def _pyramid(fine: Grid, ceiling: int) -> dict[float, Grid]:
    """By step, with densities cut off at the ceiling."""
    capped = replace(fine, hu=np.minimum(fine.hu, ceiling))
    half = capped.halved()
    return {grid.step: grid for grid in (capped, half, half.halved())}


def _blobs(
    grid: Grid, diameters: NDArray[Any], sought: Mask, middle: Mask, slice_mm: float
) -> Iterator[Candidate]:
    """`middle` is the mediastinum and the diaphragm."""
    sigmas = diameters / SIGMAS_A_DIAMETER / grid.step
    values = blurred(grid.hu.astype(np.float32), sigmas[0])
    for diameter, sigma in zip(diameters.tolist(), sigmas, strict=True):
        wider = blurred(values, sigma * (SIZE_STEP**2 - 1) ** 0.5)
        cells = np.concatenate(list(_peaks(values, wider, sought)))
        contrast = values[*cells.T] - wider[*cells.T]
        strongest = np.argsort(-contrast)[:MOST_PEAKS]
        cells, contrast = cells[strongest], contrast[strongest]
        reach = np.hypot(1.15 * diameter, [slice_mm, 0, 0]) / grid.step
        escape = _escape(values, cells, reach)
        best = np.argsort(contrast * (escape - MOST_ESCAPE))[: min(MOST_A_SIZE, (escape < MOST_ESCAPE).sum())]
        buried = _around(middle.view(np.uint8), cells[best], 0.5 * reach).mean(axis=1)
        for at, share in zip(best, buried, strict=True):
            yield Candidate(grid.origin + grid.step * cells[at], diameter, contrast[at], escape[at], share)
        values = wider


def _wall(air: Mask, radius: float) -> Mask:
    """Where a ball of this radius, far wider than what is sought, can lie without touching air; and a rim."""
    room = int(radius) + 2
    centres = ~dilated(np.pad(air, room, "edge"), radius)
    return dilated(centres, radius + 1)[room:-room, room:-room, room:-room]


def _peaks(values: Values, wider: Values, sought: Mask) -> Iterator[NDArray[np.intp]]:
    """The cells where the difference of the two is greater than in all 26 neighbours, a slice at a time."""
    for index in range(len(values)):
        near = slice(max(index - 1, 0), index + 2)
        contrast = values[index] - wider[index]
        highest = cv2.dilate((values[near] - wider[near]).max(axis=0), np.ones((3, 3), np.uint8))
        peaks = (contrast >= highest) & (contrast > LEAST_CONTRAST) & sought[index]
        yield np.insert(np.argwhere(peaks), 0, index, axis=1)


def _escape(values: Values, cells: NDArray[np.intp], reach: NDArray[Any]) -> Values:
    """Follow rays from each cell, and see how far the density falls along the one where it falls least."""
    centre = values[*cells.T]
    lowest = np.minimum(_around(values, cells, 0.7 * reach), _around(values, cells, reach))
    lung = np.quantile(lowest, 0.25, axis=1)
    return np.asarray(1 - (centre - lowest.max(axis=1)) / np.maximum(centre - lung, 1))


def _around(values: NDArray[Any], cells: NDArray[np.intp], reach: NDArray[Any]) -> NDArray[Any]:
    """(cells, directions): the values on an ellipsoid around each cell."""
    points = cells.T[..., None] + (_DIRECTIONS * reach).T[:, None]
    return np.asarray(map_coordinates(values, points, order=1, mode="mirror"))


def _directions(count: int) -> NDArray[np.float64]:
    """Spread evenly, on a golden spiral."""
    heights, angles = np.linspace(-1, 1, count), np.arange(count) * np.pi * (3 - 5**0.5)
    rings = np.sqrt(1 - heights**2)
    return np.column_stack([heights, rings * np.cos(angles), rings * np.sin(angles)])


_DIRECTIONS = _directions(128)
