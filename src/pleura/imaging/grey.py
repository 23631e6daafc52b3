"""Arrays of any type, range and colour to grey pixels or Hounsfield units."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from pleura.imaging.image import UnreadableError

AIR = -1024  # HU; scanners write lower values only outside their field of view
FAR = 3  # times the range of the usual values; a pale film's own markers lie nearer than that
SAMPLE_SIZE = 16_384


def to_grey(array: NDArray[Any]) -> NDArray[Any]:
    """(height, width), or that with 1 to 4 channels last, as `Image.pixels`. 8-bit grey is left as it is."""
    array = _workable(array)
    if array.ndim == 3:
        array = _without_colour(array)
    return np.ascontiguousarray(array) if array.dtype == np.uint8 else _stretched(array)


def to_hu(values: NDArray[Any]) -> NDArray[np.int16]:
    if values.dtype.kind == "f":
        _check_finite(values)
        values = np.rint(values)
    return values.astype(np.float32).clip(AIR, 2**15 - 1).astype(np.int16)


def looks_like_hu(values: NDArray[Any]) -> bool:
    """Whether there is air or lung, and most of the rest could be a body. For files that state no unit."""
    if values.dtype.itemsize == 1 or not values.min() < -200:
        return False
    return bool(AIR - 100 < np.percentile(_sample(values), 90) < 3072)


def _workable(array: NDArray[Any]) -> NDArray[Any]:
    """In one of the types that OpenCV takes everywhere."""
    if array.dtype == np.bool_:
        return array.astype(np.uint8) * np.uint8(255)
    if array.dtype.kind not in "iuf":
        raise UnreadableError(f"holds {array.dtype.name} values, not real numbers")
    if array.dtype.kind == "f":
        _check_finite(array)
    if array.dtype in (np.uint8, np.uint16, np.float32):
        return array
    if array.dtype.itemsize < 4:
        return array.astype(np.float32)
    low, high = float(array.min()), float(array.max())  # wide types may not fit float32 as they are
    return np.asarray(np.subtract(array, low, dtype=np.float64) / (high - low or 1), np.float32)


def _check_finite(array: NDArray[Any]) -> None:
    if not np.isfinite(array).all():
        raise UnreadableError("holds NaN or infinite values")


def _without_colour(array: NDArray[Any]) -> NDArray[Any]:
    channels = array.shape[2]
    grey = array[..., 0] if channels < 3 else cv2.cvtColor(array, cv2.COLOR_RGB2GRAY)
    if channels in (1, 3):
        return grey
    alpha = cv2.extractChannel(array, channels - 1)
    if alpha.min() == alpha.max():
        return grey
    # What is transparent fades to the darkest visible value, so that it plays no part in the contrast.
    darkest = np.float32(grey[alpha > alpha.min()].min())
    faded: NDArray[Any] = darkest + (grey - darkest) * (alpha / np.float32(alpha.max()))
    return faded if grey.dtype.kind == "f" else np.rint(faded).astype(grey.dtype)


def _stretched(grey: NDArray[Any]) -> NDArray[np.uint16]:
    """Over the whole of uint16. Values far from all others, such as a label at 65535, are clipped first."""
    low, high = float(grey.min()), float(grey.max())
    sample = _sample(grey)
    between = sample[(sample > low) & (sample < high)]
    if between.size > sample.size / 10:
        dark, bright = np.percentile(between, [0.5, 99.5]).tolist()
        floor, ceiling = dark - FAR * (bright - dark), bright + FAR * (bright - dark)
        if dark < bright and (low < floor or high > ceiling):
            usual = grey[(grey >= floor) & (grey <= ceiling)]
            grey = grey.clip(usual.min(), usual.max())
    pixels = np.empty(grey.shape, np.uint16)
    cv2.normalize(grey, pixels, 0, 2**16 - 1, cv2.NORM_MINMAX, cv2.CV_16U)
    return pixels


def _sample(array: NDArray[Any]) -> NDArray[Any]:
    step = max(1, int((array.size / SAMPLE_SIZE) ** (1 / array.ndim)))
    return array[(slice(None, None, step),) * array.ndim].ravel()
