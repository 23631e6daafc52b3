"""Whether two images are one picture: lay one exactly over the other, then compare their fine detail."""

from enum import Enum
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from pleura.datasets.checks.fingerprints import Plane, blur, pattern, square
from pleura.imaging.canvas import Canvas, Pixels

SIDE = 112
ALIGNMENT_BLURS = (1.5, 1.0, 1.0, 0.8)
SETTLED_PIXELS = 0.15
STILL_PIXELS = 0.4

# Cosines. Films of one patient from two days reach 0.88 in shapes.
SAME_SHAPES = 0.93
SAME_GRAIN = 0.68
SAME_FREQUENCIES = 0.55
UNTOUCHED_GRAIN = 0.93
# How far a copy may differ at any one place. In grey levels, where adjacent thin slices reach 15 and more:
WORST_GAP = 14
WORST_GAP_UNTOUCHED = 28
# and in shapes, if its pixels were resampled, where 1.4 is unrelated detail:
WORST_RESAMPLED_SPOT = 0.9


class Likeness(Enum):
    DIFFERENT = 0
    NEAR = 1
    """The same fine detail nearly everywhere, like the next slice of a scan."""
    COPY = 2


def likeness(first: Canvas, second: Canvas, warp: NDArray[Any]) -> Likeness:
    aligned = _aligned(square(first.film, SIDE), square(second.film, SIDE), rescaled(warp, SIDE))
    if aligned is None:
        return Likeness.DIFFERENT
    one, other, movement = aligned
    clipped = (np.minimum(one, other) < 1) | (np.maximum(one, other) > 254)
    seen = cv2.dilate(clipped.astype(np.uint8), np.ones((3, 3), np.uint8)) == 0
    own_shapes, other_shapes = (pattern(each, 1, 2, floor=2) * seen for each in (one, other))
    if cosine(own_shapes, other_shapes) < SAME_SHAPES:
        return Likeness.DIFFERENT
    # Faint grain counts as much as edges here, which tells apart noisy images of one phantom.
    grains = [pattern(each, 0.6, 1.2, floor=0.2) * seen for each in (one, other)]
    grain = cosine(*grains)
    if grain < SAME_GRAIN or cosine(*map(_frequency_signs, grains)) < SAME_FREQUENCIES:
        return Likeness.DIFFERENT
    if (first.width, first.height) == (second.width, second.height) and movement < STILL_PIXELS:
        gap = min(_worst_gap(first.film, second.film), _worst_gap(second.film, first.film))
        is_copy = gap < (WORST_GAP_UNTOUCHED if grain > UNTOUCHED_GRAIN else WORST_GAP)
    else:
        is_copy = cv2.blur((own_shapes - other_shapes) ** 2, (7, 7)).max() < WORST_RESAMPLED_SPOT**2
    return Likeness.COPY if is_copy else Likeness.NEAR


def rescaled(warp: NDArray[Any], factor: float) -> NDArray[Any]:
    """A 2 x 3 stretch and shift, for images `factor` times as large. Pairs keep theirs for a side of 1."""
    scaled = warp.astype(float)
    scaled[:, 2] = factor * warp[:, 2] + (factor - 1) * (1 - warp.diagonal()) / 2
    return scaled


def cosine(first: Plane, second: Plane) -> float:
    return float(np.vdot(first, second) / np.sqrt(np.vdot(first, first) * np.vdot(second, second) + 1e-9))


def _aligned(first: Pixels, second: Pixels, warp: NDArray[Any]) -> tuple[Plane, Plane, float] | None:
    """The part that both show after Lucas-Kanade steps on stretch and shift, and how far one moved."""
    source, flags = second.astype(np.float32), cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
    for sigma in ALIGNMENT_BLURS:
        ends = (np.array([[0], [SIDE]]) - warp[:, 2]) / warp.diagonal()
        (left, top), (right, bottom) = ends.clip(0, SIDE).round().astype(int) + np.array([[1], [-1]])
        if min(right - left, bottom - top) < 0.7 * SIDE:
            return None
        moved = cv2.warpAffine(source, warp, first.shape, flags=flags, borderMode=cv2.BORDER_REPLICATE)
        shared = first[top:bottom, left:right], moved[top:bottom, left:right]
        fixed, moving = (pattern(each, sigma, 2 * sigma, 1) for each in shared)
        dx, dy = (cv2.Sobel(fixed + moving, -1, *axis, ksize=1, scale=0.25) for axis in ((1, 0), (0, 1)))
        x, y = np.arange(left, right, dtype=np.float32), np.arange(top, bottom, dtype=np.float32)
        slopes = np.stack([dx * x, dx, dy * y[:, None], dy]).reshape(4, -1)
        step = np.linalg.solve(slopes @ slopes.T.copy() + 1e-3 * np.eye(4), slopes @ (fixed - moving).ravel())
        if abs(step.reshape(2, 2) @ [[0, SIDE], [1, 1]]).max() < SETTLED_PIXELS:
            break
        if sigma <= 1 and cosine(fixed, moving) < 0.7:
            return None
        warp[[0, 0, 1, 1], [0, 2, 1, 2]] += step
    return *shared, abs((warp - np.eye(2, 3)) @ [[0, SIDE], [0, SIDE], [1, 1]]).max()


def _frequency_signs(detail: Plane) -> Plane:
    """Every frequency gets one vote, so that a shared grid or stripes count for little."""
    window = cv2.createHanningWindow(detail.shape[::-1], cv2.CV_32F)
    padded = cv2.copyMakeBorder(detail * window, 0, SIDE - len(detail), 0, SIDE - detail.shape[1], 0)
    return np.sign(cv2.dct(padded)[: SIDE // 2, : SIDE // 2])


def _worst_gap(first: Pixels, second: Pixels) -> float:
    """The largest local difference in grey levels, once the first image has the second's tone curve."""
    totals, counts = np.bincount(first.ravel(), second.ravel()), np.bincount(first.ravel())
    curve = (totals / counts.clip(1)).astype(np.float32)
    return float(abs(blur(curve[first] - second, max(1.5, max(first.shape) / 150))).max())
