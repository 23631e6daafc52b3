"""Pictures of a CT scan's nodules, at true proportions and with the patient's right on the left."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from pleura.imaging.canvas import Pixels, resize, stretch
from pleura.imaging.image import Image, Volume
from pleura.inference.heatmaps import fitted
from pleura.reports.nodules import Nodule
from pleura.reports.overlays import BOX_COLOUR, draw_outline

PLANES = ("axial", "coronal", "sagittal")  # each cuts across this axis of the volume
CLOSE_UP_SIDE = 256
LEAST_FIELD_MM = 50
SCALE_BAR_MM = 10
SLAB_MARGIN_MM = 5
WHITE, BLACK = (255, 255, 255), (0, 0, 0)
FONT, FONT_SCALE = cv2.FONT_HERSHEY_SIMPLEX, 0.7


def nodule_sheet(volume: Volume, nodule: Nodule) -> NDArray[Any]:
    """BGR: its slice, and beside that its close-ups in the three planes."""
    close_ups = np.vstack([close_up(volume, nodule, axis) for axis in range(3)])
    whole = _at_true_proportions(volume.slice(nodule.box.slice).pixels, volume.spacing[1:], len(close_ups))
    _ring(whole, nodule, _centre(volume, nodule)[1:], (volume.height, volume.width), volume.spacing[2])
    _label(whole, f"R   slice {nodule.box.slice}", (10, 24))
    spare = len(close_ups) - len(whole)
    return np.hstack([np.pad(whole, [(spare // 2, spare - spare // 2), (0, 0), (0, 0)]), close_ups])


def close_up(volume: Volume, nodule: Nodule, axis: int) -> NDArray[Any]:
    """BGR: a square of the plane through the nodule's centre, with the head or the front at the top."""
    centre = _centre(volume, nodule)
    index = int(np.clip(round(centre[axis]), 0, volume.hu.shape[axis] - 1))
    plane = Image.from_hu(np.moveaxis(volume.hu, axis, 0)[index]).pixels
    field_mm = max(LEAST_FIELD_MM, 2.5 * nodule.box.diameter_mm)
    zoom = np.delete(volume.spacing, axis)[::-1] * CLOSE_UP_SIDE / field_mm * (1, -1 if axis else 1)
    shift = (CLOSE_UP_SIDE - 1) / 2 - zoom * np.delete(centre, axis)[::-1]
    grey = cv2.warpAffine(plane, np.c_[np.diag(zoom), shift], (CLOSE_UP_SIDE,) * 2, flags=cv2.INTER_CUBIC)
    picture = cv2.cvtColor(grey, cv2.COLOR_GRAY2BGR)
    if axis == 0 and nodule.outline:
        draw_outline(picture, nodule.outline.points * zoom + shift)
    foot = CLOSE_UP_SIDE - 12
    for colour, thickness in ((BLACK, 6), (WHITE, 2)):
        end = 10 + round(SCALE_BAR_MM * CLOSE_UP_SIDE / field_mm)
        cv2.line(picture, (10, foot), (end, foot), colour, thickness)
    _label(picture, f"{SCALE_BAR_MM} mm", (10, foot - 9))
    _label(picture, PLANES[axis], (10, 24))
    return cv2.rectangle(picture, (0, 0, *grey.shape), BLACK, 3)


def locator(volume: Volume, nodules: list[Nodule], longest_side: int) -> NDArray[Any]:
    """BGR: from the front, the mean of the slab that holds the nodules, or else of the whole scan."""
    centres = [_centre(volume, nodule) for nodule in nodules]
    rows, margin = [centre[1] for centre in centres] or [0, volume.height], SLAB_MARGIN_MM / volume.spacing[1]
    slab = slice(max(round(min(rows) - margin), 0), round(max(rows) + margin) + 1)
    view = stretch(np.array([hu[slab].clip(-1000, 600).mean(axis=0) for hu in volume.hu[::-1]]))
    picture = _at_true_proportions(view, volume.spacing[::2], longest_side)
    for nodule, (index, _, column) in zip(nodules, centres, strict=True):
        _ring(picture, nodule, (len(view) - 1 - index, column), view.shape, volume.spacing[2])
    _label(picture, "R", (10, 24))
    return picture


def _centre(volume: Volume, nodule: Nodule) -> NDArray[np.float64]:
    """(slice, row, column). It is taken on the nodule's own slice, where its outline lies."""
    _, row, column, _ = np.linalg.solve(volume.affine, [*nodule.box.position_mm, 1])
    return np.array([nodule.box.slice, row, column])


def _at_true_proportions(grey: Pixels, spacing: tuple[float, ...], longest_side: int) -> NDArray[Any]:
    height_mm, width_mm = np.multiply(grey.shape, spacing)
    return cv2.cvtColor(resize(grey, *fitted(width_mm, height_mm, longest_side)), cv2.COLOR_GRAY2BGR)


def _ring(
    picture: NDArray[Any], nodule: Nodule, place: Any, shape: tuple[int, ...], column_mm: float
) -> None:
    """Circle and number a nodule, which lay at (row, column) in a plane of this shape before resizing."""
    zoom = np.divide(picture.shape[:2], shape)
    y, x = (np.add(place, 0.5) * zoom).astype(int).tolist()
    radius = round((nodule.box.diameter_mm / 2 + 4) / column_mm * zoom[1])
    colour = BOX_COLOUR if nodule.positive else (170, 170, 170)
    cv2.circle(picture, (x, y), radius, colour, 2, cv2.LINE_AA)
    _label(picture, str(nodule.number), (x + radius + 6, y + 7), colour)


def _label(picture: NDArray[Any], text: str, at: tuple[int, int], colour: tuple[int, ...] = WHITE) -> None:
    """On a black plate, so that it can be read on bone as on air."""
    (width, height), below = cv2.getTextSize(text, FONT, FONT_SCALE, 1)
    cv2.rectangle(
        picture, (at[0] - 3, at[1] - height - 2), (at[0] + width + 3, at[1] + below), BLACK, cv2.FILLED
    )
    cv2.putText(picture, text, at, FONT, FONT_SCALE, colour, 1, cv2.LINE_AA)
