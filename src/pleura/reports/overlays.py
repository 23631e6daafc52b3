"""Heat maps, boxes and outlines drawn over their image."""

from collections.abc import Iterable
from functools import cache
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from pleura.imaging.canvas import Pixels, resize, stretch
from pleura.imaging.image import Image, Volume
from pleura.inference.heatmaps import TIGHT, Box, fitted
from pleura.inference.results import Finding, Outline, SliceBox

OVERLAY_SIDE = 1024
BOX_COLOUR = (255, 235, 90)  # BGR
OUTLINE_COLOUR = (70, 200, 30)
MOST_OPACITY = 0.45
CLEAR_UP_TO = 80  # of heat


def film_picture(image: Image | Volume, longest_side: int, index: int | None = None) -> Pixels:
    """The image in 8 bits, shrunk if it is larger. Of a volume, the given slice or else the middle one."""
    if isinstance(image, Volume):
        image = image.slice(len(image.hu) // 2 if index is None else index)
    side = min(longest_side, max(image.width, image.height))
    pixels, size = image.pixels, fitted(image.width, image.height, side)
    # Averaging is quick only in exact halves, and a last small step needs none.
    while max(pixels.shape) >= 2 * side and min(pixels.shape) >= side:
        height, width = (length // 2 for length in pixels.shape)
        pixels = cv2.resize(pixels[: 2 * height, : 2 * width], (width, height), interpolation=cv2.INTER_AREA)
    return stretch(cv2.resize(pixels, size) if max(pixels.shape) < 1.5 * side else resize(pixels, *size))


def overlay(film: Pixels, finding: Finding, outlines: Iterable[Outline] = ()) -> NDArray[Any]:
    """BGR, at the size of `film`."""
    # The two sizes may differ by a rounded pixel.
    heat = cv2.resize(finding.heatmap.pixels(max(film.shape)), film.shape[::-1])
    picture = cv2.cvtColor(film, cv2.COLOR_GRAY2BGR)
    x, y, width, height = cv2.boundingRect(cv2.threshold(heat, CLEAR_UP_TO, 1, cv2.THRESH_BINARY)[1])
    if width:
        warm = np.s_[y : y + height, x : x + width]
        colours, opacity = palette()[:, :3], palette()[:, 3:]
        dimmed = cv2.multiply(film[warm], cv2.LUT(heat[warm], ~opacity), scale=1 / 255)
        tints = (colours * (opacity / 255)).astype(np.uint8).T.copy()
        picture[warm] = cv2.merge([cv2.add(dimmed, cv2.LUT(heat[warm], tint)) for tint in tints])
    scale = film.shape[1] / finding.heatmap.width
    for box in drawn_boxes(finding):
        corner_and_size = [round(length * scale) for length in box[:4]]
        cv2.rectangle(picture, corner_and_size, BOX_COLOUR, max(max(film.shape) // 400, 1))
    for outline in outlines:
        draw_outline(picture, np.add(outline.points, 0.5) * scale - 0.5)
    return picture


def draw_outline(picture: NDArray[Any], points: NDArray[Any]) -> None:
    sixteenths = np.rint(16 * points).astype(np.int32)
    cv2.polylines(picture, [sixteenths], True, OUTLINE_COLOUR, 2, cv2.LINE_AA, shift=4)


def heat_layer(finding: Finding, longest_side: int) -> NDArray[Any]:
    """BGRA: clear where there is little evidence, then red, then yellow."""
    return np.asarray(palette().take(finding.heatmap.pixels(longest_side), axis=0))


def drawn_boxes(finding: Finding) -> list[Box | SliceBox]:
    """Those that lie with the heat map, less the wide ones, which would hide the picture."""
    return [
        box
        for box in finding.boxes
        if (box.level == TIGHT if isinstance(box, Box) else box.slice == finding.slice)
    ]


@cache
def palette() -> Pixels:
    """BGRA for each heat, 0..255."""
    heat = np.arange(256)
    shades = np.interp(heat, [CLEAR_UP_TO, 255], [90, 235]).astype(np.uint8)
    opacity = np.interp(heat, [CLEAR_UP_TO, 190], [0, MOST_OPACITY * 255]).astype(np.uint8)
    return np.column_stack([cv2.applyColorMap(shades[:, None], cv2.COLORMAP_INFERNO)[:, 0], opacity])
