"""CLAHE on the lightness of LAB."""

from functools import cache

import cv2
import numpy as np

from pleura.imaging.canvas import Pixels

TILES = (8, 8)


def equalise(pixels: Pixels, clip: float) -> Pixels:
    to_lightness, to_grey = _tables()
    lightness = cv2.createCLAHE(clip, TILES).apply(cv2.LUT(pixels, to_lightness))
    return np.asarray(cv2.LUT(lightness, to_grey), np.uint8)


@cache
def _tables() -> tuple[Pixels, Pixels]:
    """Grey has no A or B, so the way to LAB and back is two look-ups."""
    ramp, neutral = np.arange(256, dtype=np.uint8)[None], np.full((1, 256), 128, np.uint8)
    lightness = cv2.cvtColor(cv2.merge([ramp] * 3), cv2.COLOR_RGB2LAB)[..., 0]
    grey = cv2.cvtColor(
        cv2.cvtColor(cv2.merge([ramp, neutral, neutral]), cv2.COLOR_LAB2RGB), cv2.COLOR_RGB2GRAY
    )
    return np.ascontiguousarray(lightness, np.uint8), np.asarray(grey, np.uint8)
