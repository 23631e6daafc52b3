"""Drawn CT scans from the neck to the belly, with arms, table, airways, vessels, bowel gas and nodules.

Places are (head, back, left) in millimetres from the middle of the chest.
"""

from typing import NamedTuple

import cv2
import numpy as np
from imaging.made_files import save_slice

from pleura.imaging.image import Volume

AIR, LUNG, SOFT, BONE = -1000, -850, 40, 700


class Nodule(NamedTuple):
    centre: tuple[float, float, float]
    diameter: float
    hu: int = SOFT


class Drawing:
    def __init__(self, heights, pixel, width):
        across = np.arange(-width / 2, width / 2, pixel) + pixel / 2
        self.axes = [axis.astype(np.float32) for axis in (heights, across, across)]
        self.hu = np.full([len(axis) for axis in self.axes], AIR, np.int16)

    def _near(self, low, high):
        box = tuple(slice(*axis.searchsorted(ends)) for axis, *ends in zip(self.axes, low, high, strict=True))
        return box, np.ix_(*(axis[part] for axis, part in zip(self.axes, box, strict=True)))

    def egg(self, centre, radii, hu):
        """An ellipsoid; with a huge first radius, a column."""
        box, (z, y, x) = self._near(np.subtract(centre, radii), np.add(centre, radii))
        section = ((y[0] - centre[1]) / radii[1]) ** 2 + ((x[0] - centre[2]) / radii[2]) ** 2
        for plane, height in zip(self.hu[box], z.ravel(), strict=True):
            plane[section < 1 - ((height - centre[0]) / radii[0]) ** 2] = hu

    def tube(self, start, end, radius, hu):
        """With round ends and a soft edge. Air replaces what is there; tissue only adds to it."""
        box, places = self._near(np.minimum(start, end) - radius - 1, np.maximum(start, end) + radius + 1)
        offsets, run = [p - s for p, s in zip(places, start, strict=True)], np.subtract(end, start)
        along = (sum(o * r for o, r in zip(offsets, run, strict=True)) / max(run @ run, 1e-6)).clip(0, 1)
        distance = np.sqrt(sum((o - along * r) ** 2 for o, r in zip(offsets, run, strict=True)))
        change = (radius + 0.5 - distance).clip(0, 1) * (hu - self.hu[box])
        self.hu[box] += (change if hu == AIR else change.clip(0)).astype(np.int16)

    def tree(self, start, heading, radius, random):
        """Each vessel forks into two that share its flow."""
        end = start + heading * (7 + 5 * radius) * random.uniform(0.7, 1.3)
        if ((end - (0, 0, np.sign(end[2]) * 72)) ** 2 / np.square((135, 85, 62))).sum() > 1:
            return
        self.tube(start, end, radius, SOFT)
        if radius > 0.7:
            aside, share = np.cross(heading, random.normal(size=3)), random.uniform(0.3, 0.5)
            for flow, turn in ((share, 0.9), (1 - share, -0.45)):
                onward = heading + turn * aside / np.linalg.norm(aside)
                self.tree(end, onward / np.linalg.norm(onward), radius * flow**0.4, random)


def body_scan(nodules=(), *, span=(-250, 230), slice_mm=2.5, pixel=1.0, width=440, noise=20, seed=0):
    """`span` is from the lowest slice to the highest, and `width` is that of the round field of view."""
    random = np.random.default_rng(seed)
    layers = max(round(slice_mm / 1.25), 1)  # each slice is the mean of thinner ones
    slices = round((span[1] - span[0]) / slice_mm)
    drawing = Drawing(span[0] + (np.arange(slices * layers) + 0.5) * slice_mm / layers, pixel, width)
    _table(drawing)
    _body(drawing, random)
    for centre, diameter, hu in nodules:
        drawing.tube(centre, centre, diameter / 2, hu)

    _, y, x = drawing.axes
    outside = np.hypot(y[:, None], x) > width / 2
    hu = np.empty((slices, *outside.shape), np.int16)
    for plane, thin in zip(hu, drawing.hu.reshape(slices, layers, *outside.shape), strict=True):
        plane[:] = cv2.GaussianBlur(thin.mean(axis=0, dtype=np.float32), None, 0.5 / pixel)
        plane += (noise * random.standard_normal(plane.shape, np.float32)).astype(np.int16)
        plane[outside] = -3024
    affine = [
        [0, 0, pixel, x[0]],
        [0, pixel, 0, y[0]],
        [slice_mm, 0, 0, span[0] + slice_mm / 2],
        [0, 0, 0, 1],
    ]
    return Volume(hu, np.array(affine, float))


def save_dicom(folder, scan):
    """Numbered from the head, as most scanners do."""
    folder.mkdir(parents=True)
    for index, hu in enumerate(scan.hu):
        place, path = scan.position(index, 0, 0), folder / f"{len(scan.hu) - index}.dcm"
        save_slice(path, hu.clip(-1024), place, PixelSpacing=list(scan.spacing[1:]))
    return folder


def _table(drawing):
    drawing.egg((0, 150, 0), (1e5, 30, 200), 300)
    drawing.egg((0, 150, 0), (1e5, 26, 196), -900)  # foam, as dense as lung, in a closed shell


def _body(drawing, random):
    drawing.egg((-140, 0, 0), (330, 122, 178), SOFT)
    drawing.egg((30, 0, 0), (150, 115, 165), SOFT)
    drawing.egg((250, 10, 0), (160, 65, 60), SOFT)
    for side in (-1, 1):
        drawing.egg((-100, 30, side * 205), (330, 40, 36), SOFT)
        drawing.egg((0, 0, side * 72), (135, 85, 62), LUNG)
    drawing.egg((-150, -5, -60), (85, 85, 90), SOFT)  # the liver's dome
    drawing.egg((-165, 0, 70), (80, 85, 80), SOFT)
    drawing.egg((-35, -30, 15), (55, 45, 58), SOFT)  # the heart
    drawing.egg((-88, -35, -85), (32, 36, 36), SOFT)  # a hump of the diaphragm
    drawing.egg((-55, -40, 55), (30, 30, 38), SOFT)  # the heart's apex
    drawing.tube((70, -25, 0), (72, 25, 18), 14, SOFT)  # the aorta's arch
    drawing.tube((72, 25, 18), (30, 38, 20), 13, SOFT)
    drawing.egg((-60, 38, 20), (140, 13, 13), SOFT)  # the aorta
    drawing.egg((0, 72, 0), (1e5, 20, 20), BONE)
    for side in (-1, 1):
        for heading in [(1, -0.3, 0.4), (1, 0.4, 0.5), (0, -1, 0.8), (0, 0, 1), (0, 1, 0.7), (-1, 0.5, 0.8)]:
            heading = np.multiply(heading, (1, 1, side)) / np.linalg.norm(heading)
            drawing.tree(np.array([15, 5, side * 18]), heading, 4, random)
        drawing.tube((50, 0, 0), (25, 0, side * 40), 7.5, SOFT)
    for side in (-1, 1):
        drawing.tube((50, 0, 0), (22, 0, side * 47), 5.5, AIR)
    drawing.tube((50, 0, 0), (215, 0, 0), 8, AIR)
    drawing.tube((215, 0, 0), (215, -90, 0), 8, AIR)  # an open mouth
    drawing.egg((-130, -25, 65), (32, 35, 45), AIR)  # the stomach
    for place in random.uniform((-330, -60, -90), (-190, 30, 90), (14, 3)):
        drawing.tube(place, place + random.uniform(-20, 20, 3), random.uniform(8, 20), AIR)
        drawing.tube(place, place, 4, SOFT)  # round, and in air, but in no lung
