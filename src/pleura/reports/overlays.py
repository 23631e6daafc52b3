"""Heat maps and boxes drawn over their image."""

from functools import cache
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from pleura.imaging.canvas import Pixels, resize, stretch
from pleura.imaging.image import Image
from pleura.inference.heatmaps import TIGHT, Box, fitted
from pleura.inference.results import Finding

BOX_COLOUR = (255, 235, 90)  # BGR
MOST_OPACITY = 0.45


def film_picture(image: Image, longest_side: int) -> Pixels:
    """The image in 8 bits, shrunk if it is larger."""
    side = min(longest_side, max(image.width, image.height))
    return stretch(resize(image.pixels, *fitted(image.width, image.height, side)))


def overlay(film: Pixels, finding: Finding) -> NDArray[Any]:
    """BGR, at the size of `film`."""
    # The two sizes may differ by a rounded pixel.
    heat = cv2.resize(finding.heatmap.pixels(max(film.shape)), film.shape[::-1])
    colours, opacity = _palette()[:, :3], _palette()[:, 3:]
    dimmed = cv2.multiply(film, cv2.LUT(heat, ~opacity), scale=1 / 255)
    tints = (colours * (opacity / 255)).astype(np.uint8).T.copy()
    picture = cv2.merge([cv2.add(dimmed, cv2.LUT(heat, tint)) for tint in tints])
    scale = film.shape[1] / finding.heatmap.width
    for box in drawn_boxes(finding):
        corner_and_size = [round(length * scale) for length in box[:4]]
        cv2.rectangle(picture, corner_and_size, BOX_COLOUR, max(max(film.shape) // 400, 1))
    return picture


def heat_layer(finding: Finding, longest_side: int) -> NDArray[Any]:
    """BGRA: clear where there is little evidence, then red, then yellow."""
    return np.asarray(_palette().take(finding.heatmap.pixels(longest_side), axis=0))


def drawn_boxes(finding: Finding) -> list[Box]:
    """The wide boxes would hide the picture."""
    return [box for box in finding.boxes if box.level == TIGHT]


@cache
def _palette() -> Pixels:
    heat = np.arange(256)
    shades = np.interp(heat, [80, 255], [90, 235]).astype(np.uint8)
    opacity = np.interp(heat, [80, 190], [0, MOST_OPACITY * 255]).astype(np.uint8)
    return np.column_stack([cv2.applyColorMap(shades[:, None], cv2.COLORMAP_INFERNO)[:, 0], opacity])
