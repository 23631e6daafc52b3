"""Finds burnt-in text and side markers, and paints over them.

Stored models replay this, so its weights and numbers never change. See docs/preprocessing.md.
"""

import threading
from functools import cache
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from pleura.engine import Engine
from pleura.imaging.canvas import Pixels, stretch

DETECTOR = Path(__file__).with_name("text-1.onnx")
SIDE = 384
LIKELY, SURE_ON_THE_RIM, SURE_IN_THE_MIDDLE = -1.0, 3.0, 4.0  # logits
RIM = 0.15  # of each side
INPAINTING_RADIUS = 3

Mask = NDArray[np.bool_]
_LOADING = threading.Lock()


def find_text(pixels: NDArray[Any]) -> Mask:
    """A coarse square grid over the whole image. Where lungs may lie, it takes more certainty."""
    with _LOADING:
        detector = _detector()
    [[[logits]]] = detector(detector_input(pixels)[None, None])
    sure = np.full_like(logits, SURE_ON_THE_RIM)
    middle = slice(round(RIM * len(sure)), -round(RIM * len(sure)))
    sure[middle, middle] = SURE_IN_THE_MIDDLE
    return regions(logits > LIKELY, logits > sure)


def erase(film: NDArray[Any], text: Mask) -> NDArray[Any]:
    """Fill what `find_text` found from the pixels around it. No other pixel changes."""
    if not text.any() or min(film.shape) <= 2 * INPAINTING_RADIUS:
        return film
    level = np.float32(np.iinfo(film.dtype).max / 255)  # the filling depends on the scale of the values
    filled = cv2.inpaint(film / level, covered(text, film.shape), INPAINTING_RADIUS, cv2.INPAINT_NS)
    return np.asarray(np.rint(filled * level), film.dtype)


def covered(text: Mask, shape: tuple[int, ...]) -> Pixels:
    """1 where a film of this shape is painted over: the text, and the fringe that resampling gives it."""
    share = cv2.resize(text.astype(np.uint8) * 255, shape[::-1], interpolation=cv2.INTER_LINEAR_EXACT)
    return (share > 32).astype(np.uint8)


def detector_input(pixels: NDArray[Any]) -> Pixels:
    """The whole image squeezed into a square. Halving is several times quicker than any other averaging."""
    while min(pixels.shape) >= 2 * SIDE:
        height, width = (length // 2 for length in pixels.shape)
        pixels = cv2.resize(pixels[: 2 * height, : 2 * width], (width, height), interpolation=cv2.INTER_AREA)
    return stretch(cv2.resize(pixels, (SIDE, SIDE)))


def regions(likely: Mask, sure: Mask) -> Mask:
    """The connected parts of `likely` that hold something `sure`."""
    _, parts = cv2.connectedComponents(likely.astype(np.uint8))
    return np.isin(parts, parts[sure & likely])


@cache
def _detector() -> Engine:
    return Engine(DETECTOR.read_bytes())
