"""An image fitted into a square, and the resampling that fits it."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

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
    aspect: float = 1
    """The height of the file's pixels over their width. The canvas's own are square."""

    @property
    def film(self) -> Pixels:
        """The pixels without their padding."""
        return self.pixels[placement(self.width, self.height * self.aspect, len(self.pixels))]


def resize(pixels: NDArray[Any], width: int, height: int) -> NDArray[Any]:
    """Average when shrinking, so that fine detail does not alias; interpolate when enlarging."""
    method = cv2.INTER_AREA if width < pixels.shape[1] else cv2.INTER_CUBIC
    return cv2.resize(pixels, (width, height), interpolation=method)


def stretch(pixels: NDArray[Any]) -> Pixels:
    """The darkest value as 0 and the brightest as 255."""
    stretched = np.empty(pixels.shape, np.uint8)
    cv2.normalize(pixels, stretched, 0, 255, cv2.NORM_MINMAX, cv2.CV_8U)
    return stretched


def placement(width: float, height: float, side: int) -> tuple[slice, slice]:
    """The rows and columns of a canvas that the image covers."""

    def centred(length: float) -> slice:
        padding = min(round((side - length * side / max(width, height)) / 2), (side - 1) // 2)
        return slice(padding, side - padding)

    return centred(height), centred(width)
