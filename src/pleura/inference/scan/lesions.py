"""A candidate's outline, size and malignancy, from the lesion model on the slice through its centre."""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from pleura.imaging.canvas import Rect
from pleura.imaging.image import Image, Volume
from pleura.inference.heatmaps import HeatMap
from pleura.inference.lesion_scorer import LesionScorer
from pleura.inference.results import Outline, SliceBox
from pleura.inference.scan.candidates import Candidate
from pleura.radiomics.segmentation import Mask, contours, filled

CROP_MM = 50
LARGEST_LEARNED_MM = 28  # a mass is shown to the lesion model as if it had this size
LUNG = (-950, -700)  # HU
HEAT_CELLS = 16


class Measured(NamedTuple):
    box: SliceBox
    """Its score and malignancy are left for the model to fill in."""
    logit: float
    """Of malignant against benign, before calibration."""
    outline: Outline | None
    heatmap: HeatMap


def measure(scorer: LesionScorer, volume: Volume, candidate: Candidate) -> Measured:
    voxel = np.rint(candidate.centre / volume.spacing).astype(int).clip(0, np.array(volume.hu.shape) - 1)
    index, pixel = int(voxel[0]), np.array(volume.spacing[1:])
    zoom = max(candidate.diameter_mm / LARGEST_LEARNED_MM, 1)
    reach = np.rint(zoom * CROP_MM / 2 / pixel).astype(int)
    rows, columns = (np.arange(-half, half + 1) + at for half, at in zip(reach, voxel[1:], strict=True))
    crop = volume.hu[index].take(rows, 0, mode="clip").take(columns, 1, mode="clip")
    (benign, malignant), lesion, _ = scorer.assess(Image.from_hu(crop, tuple(pixel / zoom)))

    down, across = np.ix_((rows - voxel[1]) * pixel[0], (columns - voxel[2]) * pixel[1])
    disc = np.hypot(down, across) <= candidate.diameter_mm / 2
    outlined = bool((lesion.mask & disc).any())
    on_slice = np.outer((rows >= 0) & (rows < volume.height), (columns >= 0) & (columns < volume.width))
    mask = (lesion.mask if outlined else disc) & on_slice
    corner = int(columns[0]), int(rows[0])
    contour = max(contours(mask), key=cv2.contourArea) + np.array(corner, np.int32)

    left, back, head = (
        volume.position(index, *(np.argwhere(mask).mean(axis=0) + corner[::-1])).round(2).tolist()
    )
    area = (_dense_part(crop, mask) if outlined else mask).sum() * pixel.prod()
    diameter = round(2 * float(np.sqrt(area / np.pi)), 1)
    x, y, width, height = cv2.boundingRect(contour)
    box = SliceBox(x, y, width, height, 0.0, index, head, diameter, (left, back, head))
    outline = Outline([(x, y) for x, y in contour.tolist()], index) if outlined else None
    heat = cv2.resize(mask.astype(np.float32), (HEAT_CELLS, HEAT_CELLS), interpolation=cv2.INTER_AREA)
    view = Rect(*corner, len(columns), len(rows))
    heatmap = HeatMap(np.asarray(heat, np.float32), view, volume.width, volume.height)
    return Measured(box, float(malignant - benign), outline, heatmap)


def _dense_part(hu: NDArray[np.int16], mask: Mask) -> Mask:
    """The segmenter draws around a nodule, as readers do. Its edge is halfway from lung to its density."""
    lung, nodule = np.clip(np.percentile(hu, 20), *LUNG), min(np.median(hu[mask]), 0)
    return filled(mask & (hu >= min((lung + nodule) / 2, nodule)))
