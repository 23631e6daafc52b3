"""The one path from an image to a network's input, in training and prediction alike."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from pleura.imaging.image import Image

Pixels = NDArray[np.uint8]


class Rect(NamedTuple):
    x: float
    y: float
    width: float
    height: float


@dataclass(frozen=True)
class Canvas:
    """An image fitted into a black square, and the size that it had in its file."""

    pixels: Pixels
    width: int
    height: int
    modality: str | None = None

    @property
    def film(self) -> Pixels:
        """The pixels without their padding."""
        return self.pixels[_placement(self.width, self.height, len(self.pixels))]


@dataclass(frozen=True)
class Preprocessing:
    """Fit the image into a square without cropping it, and stretch its grey values to 0..255."""

    size: int = 224
    """The side of the network's input."""
    margin: int = 0
    """The canvas is wider than the input by this much on each side: room to shift in training."""

    @property
    def side(self) -> int:
        return self.size + 2 * self.margin

    def __call__(self, image: Image) -> Canvas:
        rows, columns = _placement(image.width, image.height, self.side)
        film = resize(image.pixels, columns.stop - columns.start, rows.stop - rows.start)
        pixels = np.zeros((self.side, self.side), np.uint8)
        pixels[rows, columns] = stretch(film)
        return Canvas(pixels, image.width, image.height, image.modality)

    def network_input(self, pixels: Pixels) -> Pixels:
        """The middle of a canvas, or of each in a batch."""
        middle = slice(self.margin, self.margin + self.size)
        return pixels[..., middle, middle]

    def field_of_view(self, width: int, height: int) -> Rect:
        """The square that the network sees, in the pixels of a file of this size. Padding lies outside it."""
        rows, columns = _placement(width, height, self.side)
        across, down = width / (columns.stop - columns.start), height / (rows.stop - rows.start)
        x, y = self.margin - columns.start, self.margin - rows.start
        return Rect(x * across, y * down, self.size * across, self.size * down)


def resize(pixels: NDArray[Any], width: int, height: int) -> NDArray[Any]:
    """Average when shrinking, so that fine detail does not alias; interpolate when enlarging."""
    method = cv2.INTER_AREA if width < pixels.shape[1] else cv2.INTER_CUBIC
    return cv2.resize(pixels, (width, height), interpolation=method)


def stretch(pixels: NDArray[Any]) -> Pixels:
    """The darkest value as 0 and the brightest as 255."""
    stretched = np.empty(pixels.shape, np.uint8)
    cv2.normalize(pixels, stretched, 0, 255, cv2.NORM_MINMAX, cv2.CV_8U)
    return stretched


def _placement(width: int, height: int, side: int) -> tuple[slice, slice]:
    """The rows and columns of a canvas that the image covers."""

    def centred(length: int) -> slice:
        padding = min(round((side - length * side / max(width, height)) / 2), (side - 1) // 2)
        return slice(padding, side - padding)

    return centred(height), centred(width)
