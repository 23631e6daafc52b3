"""The dual graph paper's denoising filters, and the two indices by which it compares them."""

from collections.abc import Callable, Iterable
from typing import Any

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from pleura.errors import PleuraError

Values = NDArray[np.float32]
ADAPTIVE_WINDOWS = (3, 5, 7)
EDGE = cv2.BORDER_REPLICATE


def _median(values: Values, size: int = 3) -> Values:
    return np.asarray(cv2.medianBlur(values, size))


def _adaptive_median(values: Values) -> Values:
    """Hwang and Haddad's: a window grows until its median is no extreme, and only extremes are replaced."""
    result, undecided = values.copy(), np.ones(values.shape, bool)
    for size in ADAPTIVE_WINDOWS:
        window = np.ones((size, size), np.uint8)
        low, high = cv2.erode(values, window), cv2.dilate(values, window)
        if size <= 5:  # OpenCV's limit for floats
            middle = _median(values, size)
        else:
            middle, wanted = values.copy(), undecided & (low < high)
            windows = sliding_window_view(np.pad(values, size // 2, "edge"), window.shape)
            middle[wanted] = np.median(windows[wanted].reshape(-1, window.size), axis=1)
        settled = undecided & (low < middle) & (middle < high)
        undecided &= ~settled
        np.copyto(result, middle, where=settled & ((values == low) | (values == high)))
    np.copyto(result, middle, where=undecided)
    return result


def _wiener(values: Values) -> Values:
    """Pull each pixel to its 3 x 3 mean, by the share of the variance there that noise explains."""
    exact = values.astype(np.float64)
    mean = cv2.blur(exact, (3, 3), borderType=EDGE)
    variance = cv2.blur(exact**2, (3, 3), borderType=EDGE) - mean**2
    if (noise := variance.mean()) <= 0:
        return values.copy()
    return np.asarray(mean + (exact - mean) * (1 - noise / np.maximum(variance, noise)), np.float32)


FILTERS: dict[str, Callable[[Values], Values]] = {
    "none": lambda values: values,
    "median": _median,
    "adaptive-median": _adaptive_median,
    "wiener": _wiener,
    "adaptive-median+wiener": lambda values: _wiener(_adaptive_median(values)),
}


def denoise(values: NDArray[Any], kind: str) -> Values:
    """One image through one of FILTERS, in its own units."""
    if kind not in FILTERS:
        raise PleuraError(f"There is no filter {kind!r}. There are: {', '.join(FILTERS)}")
    if values.ndim != 2:
        raise PleuraError(f"A filter takes one image, not an array of shape {values.shape}.")
    return FILTERS[kind](np.ascontiguousarray(values, np.float32))


def compare_filters(images: Iterable[NDArray[Any]]) -> dict[str, dict[str, float]]:
    """Each filter's mean SSI and SMPI over the images, each scaled to 0..1. Lower is smoother."""
    scaled = (np.asarray(image, np.float32) - image.min() for image in images)
    scores = [_indices(image / top) for image in scaled if (top := image.max())]
    if not scores:
        raise PleuraError("There is no image with any contrast to compare the filters on.")
    means = np.mean(scores, axis=0).tolist()
    return {kind: {"ssi": ssi, "smpi": smpi} for kind, (ssi, smpi) in zip(FILTERS, means, strict=True)}


def _indices(image: Values) -> list[tuple[float, float]]:
    (mean, spread), *filtered = (
        (values.mean(dtype=float), values.std(dtype=float))
        for values in (image, *(denoise(image, kind) for kind in FILTERS))
    )
    return [
        (left / spread * mean / (level or 1), (1 + abs(mean - level)) * left / spread)
        for level, left in filtered
    ]
