"""Total-variation denoising by Chambolle's projection (2004), with scikit-image's step and stopping rule."""

import numpy as np
from numpy.typing import NDArray

from pleura.imaging.canvas import Pixels
from pleura.preprocessing.compiling import kernel

STEP = 0.25
TOLERANCE = 2e-4  # of the first energy
MOST_ITERATIONS = 200

Values = NDArray[np.float64]


def denoise(pixels: Pixels, weight: float) -> Pixels:
    """`weight` is for grey values of 0..1."""
    height, width = pixels.shape
    image = np.ascontiguousarray(pixels) / 255
    smooth = np.empty((height, width + 1))
    # The dual field, with zeros above and to the left so that no pixel is a special case.
    down, across = np.zeros((height + 1, width)), np.zeros((height, width + 1))
    _solve(image, smooth, down, across, float(weight))
    return np.asarray(np.rint(smooth[:, :-1] * 255).clip(0, 255), np.uint8)


_kernel = kernel(error_model="numpy", fastmath={"reassoc", "contract", "nsz"})


@_kernel
def _solve(image: Values, smooth: Values, down: Values, across: Values, weight: float) -> None:
    """Each iteration is one pass down the image, with the field updated a row behind the result."""
    height = len(image)
    first = previous = 0.0
    for iteration in range(MOST_ITERATIONS):
        energy = 0.0
        for row in range(height + 1):
            if row < height:
                energy += _smooth_row(image[row], smooth[row], down[row], down[row + 1], across[row])
            if row:
                below = smooth[min(row, height - 1)]
                energy += weight * _project_row(smooth[row - 1], below, down[row], across[row - 1], weight)
        if not iteration:
            first = energy
        elif abs(previous - energy) < TOLERANCE * first:
            return
        previous = energy


@_kernel
def _smooth_row(image: Values, smooth: Values, above: Values, down: Values, across: Values) -> float:
    """Take the field's divergence from the image. Returns the sum of the squared changes."""
    total = 0.0
    for x in range(len(image)):
        change = above[x] - down[x] + across[x] - across[x + 1]
        smooth[x] = image[x] + change
        total += change * change
    smooth[-1] = smooth[-2]
    return total


@_kernel
def _project_row(smooth: Values, below: Values, down: Values, across: Values, weight: float) -> float:
    """Step the field against the gradient. Returns the row's total variation."""
    total, damping = 0.0, STEP / weight
    for x in range(len(down)):
        dy, dx = below[x] - smooth[x], smooth[x + 1] - smooth[x]
        length = np.sqrt(dy * dy + dx * dx)
        shrink = 1 / (1 + damping * length)
        down[x] = (down[x] - STEP * dy) * shrink
        across[x + 1] = (across[x + 1] - STEP * dx) * shrink
        total += length
    return total
