"""An image as the lesion methods see it: in Hounsfield units, on a square grid of known pixel size."""

from dataclasses import dataclass
from typing import Any, Literal

import cv2
import numpy as np
from numpy.typing import NDArray

from pleura.imaging.canvas import Pixels, resize, stretch
from pleura.imaging.image import LUNG_WINDOW, Image

Plane = NDArray[np.float32]
Layout = Literal["crop", "slice"]

AIR, TISSUE, CALCIFIED, BONE = -1000, 40, 300, 1000  # HU
NETWORK_WINDOW = (AIR, 400)
SLICE_MM = 360  # the field of view that is assumed for a whole slice that states none


@dataclass(frozen=True)
class Frame:
    hu: Plane
    """(side, side), with the image's centre in the middle."""
    pixel_mm: float
    scale: tuple[float, float]
    """The frame's pixels to one of the image's, down and across."""
    shape: tuple[int, int]
    """The image's."""

    @property
    def pixels(self) -> Pixels:
        """What the networks take."""
        low, high = NETWORK_WINDOW
        return np.asarray(np.rint((self.hu.clip(low, high) - low) * (255 / (high - low))), np.uint8)

    def from_image(self, values: NDArray[Any]) -> Plane:
        return _resample(values, self.scale, self.hu.shape, cv2.BORDER_CONSTANT)

    def to_image(self, values: NDArray[Any]) -> Plane:
        return _resample(values, (1 / self.scale[0], 1 / self.scale[1]), self.shape, cv2.BORDER_CONSTANT)


@dataclass(frozen=True)
class Framing:
    """How a model frames every image. What its training images did not state, it ignores in all others."""

    layout: Layout
    """A crop is centred on its lesion; a slice shows the whole chest."""
    side: int
    knows_hu: bool = True
    knows_spacing: bool = True
    crop_mm: float = 50
    """How much of a crop is framed. A slice is framed whole."""
    usual_mm: float = 0.7
    """The pixel size that is assumed for a crop that states none."""

    def __call__(self, image: Image) -> Frame:
        shape = (image.height, image.width)
        down, across = self.spacing(image)
        field = self.crop_mm if self.layout == "crop" else max(down * image.height, across * image.width)
        pixel_mm = field / self.side
        scale = (down / pixel_mm, across / pixel_mm)
        hu = _resample(self._hounsfield(image), scale, (self.side, self.side), cv2.BORDER_REPLICATE)
        return Frame(hu, pixel_mm, scale, shape)

    def spacing(self, image: Image) -> tuple[float, float]:
        if self.knows_spacing and image.spacing:
            return image.spacing
        assumed = self.usual_mm if self.layout == "crop" else SLICE_MM / max(image.pixels.shape)
        return assumed, assumed

    def _hounsfield(self, image: Image) -> NDArray[Any]:
        if self.knows_hu and image.hu is not None:
            return image.hu.clip(AIR, BONE)
        # A crop may show neither air nor solid tissue to go by.
        return (_by_air_and_tissue if self.layout == "slice" else _by_lung_window)(image.pixels)


def _by_lung_window(pixels: NDArray[Any]) -> Plane:
    """What is white in that window is mostly bone or calcium."""
    shares = pixels / np.iinfo(pixels.dtype).max
    return np.where(shares == 1, CALCIFIED, np.interp(shares, (0, 1), LUNG_WINDOW).clip(AIR)).astype(
        np.float32
    )


def _by_air_and_tissue(pixels: NDArray[Any]) -> Plane:
    """A picture of a slice has an unknown window, but its two commonest greys are air and soft tissue."""
    grey = stretch(pixels)
    smooth = cv2.medianBlur(grey, 3)
    # The middle has lungs and tissue, and none of the black that lies outside the scanner's circle.
    middle = smooth[tuple(slice(length // 6, length - length // 6) for length in smooth.shape)]
    level = cv2.threshold(middle, 0, 1, cv2.THRESH_OTSU)[0]
    if middle.min() == middle.max():
        return np.full(pixels.shape, AIR, np.float32)
    air, tissue = np.percentile(middle[middle <= level], 10), np.median(middle[middle > level])
    hu = AIR + (grey - air) * (TISSUE - AIR) / (tissue - air)
    return np.asarray(hu.clip(AIR, LUNG_WINDOW[1]), np.float32)


def _resample(values: NDArray[Any], scale: tuple[float, float], shape: tuple[int, ...], border: int) -> Plane:
    """Scaled about the centre, onto a grid of the given shape."""
    plane, factors = values.astype(np.float32), np.array(scale)
    if factors.max() < 0.6:  # interpolation alone would alias
        smaller = np.maximum(np.rint(plane.shape * factors), 1).astype(int)
        plane, factors = resize(plane, smaller[1], smaller[0]), factors * plane.shape / smaller
    top, left = (np.array(shape) - 1 - factors * (np.array(plane.shape) - 1)) / 2
    matrix = np.array([[factors[1], 0, left], [0, factors[0], top]])
    return np.asarray(cv2.warpAffine(plane, matrix, shape[::-1], borderMode=border), np.float32)
