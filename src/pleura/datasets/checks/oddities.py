"""Images that do not look like the rest of their data set."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pleura.datasets.cache import Films
from pleura.datasets.checks.cues import thumbnails
from pleura.datasets.checks.nearest import unit

REFERENCES = 512
PEERS = 3
"""An image is usual if this many of the references look like it."""
FEWEST_TO_COMPARE = 20
UNLIKE = 0.5
UNLIKE_SPREADS = 6
MENDED = 0.7
MENDED_GAIN = 0.25
IMAGES_A_BATCH = 4096
MENDINGS: dict[str, Callable[[NDArray[np.uint8]], NDArray[np.uint8]]] = {
    "looks like a negative": np.invert,
    "looks turned to the left": lambda images: np.rot90(images, -1, (1, 2)),
    "looks turned to the right": lambda images: np.rot90(images, 1, (1, 2)),
    "looks upside down": lambda images: np.rot90(images, 2, (1, 2)),
}


class Oddity(NamedTuple):
    row: int
    reason: str


def find_oddities(films: Films) -> list[Oddity]:
    """At most one for each row, the plainest faults first."""
    small = thumbnails(films)
    sides = np.sort(films.sizes)
    shape = sides[:, 1] / sides[:, 0]
    faults = {
        "blank": np.ptp(small, axis=(1, 2)) == 0,
        "almost all black or white": ((small < 8) | (small > 247)).mean((1, 2)) > 0.9,
        "far smaller than the rest": sides[:, 1] < min(np.median(sides[:, 1]) / 4, 200),
        "unusually long and narrow": shape > 2 * np.median(shape),
    }
    # What most of a set is like, such as black around a nodule, is no oddity.
    faults = {reason: rows for reason, rows in faults.items() if reason == "blank" or rows.mean() < 0.5}
    if len(films) >= FEWEST_TO_COMPARE:
        faults |= _strangers(small)
    first = np.argmax(list(faults.values()), axis=0)
    return [
        Oddity(int(row), reason)
        for index, (reason, rows) in enumerate(faults.items())
        for row in np.flatnonzero(rows & (first == index))
    ]


def _strangers(small: NDArray[np.uint8]) -> dict[str, NDArray[np.bool_]]:
    def centred(images: NDArray[np.uint8]) -> NDArray[np.float32]:
        middle = images[:, 3:-3, 3:-3]  # collimation and frames vary among usual films
        flat = middle.reshape(-1, middle.shape[1] * middle.shape[2])
        return unit(flat - flat.mean(1, np.float32, keepdims=True))

    references = centred(small[np.random.default_rng(0).permutation(len(small))[:REFERENCES]])

    def likeness(images: NDArray[np.uint8]) -> NDArray[np.float32]:
        batches = np.array_split(images, len(images) // IMAGES_A_BATCH + 1)
        peer = -PEERS - 1  # one reference may be the image itself
        return np.concatenate([np.sort(centred(each) @ references.T)[:, peer].copy() for each in batches])

    usual = likeness(small)
    low, middle, high = np.percentile(usual, [25, 50, 75])
    unusual = usual < middle - UNLIKE_SPREADS * (high - low) / 2
    mended = np.zeros((len(MENDINGS), len(small)))
    mended[:, unusual] = [likeness(mend(small[unusual])) for mend in MENDINGS.values()]
    fits = unusual & (mended.max(0) > np.maximum(usual + MENDED_GAIN, MENDED))
    found = {reason: fits & (mended.argmax(0) == index) for index, reason in enumerate(MENDINGS)}
    return found | {"unlike the other images": unusual & (usual < UNLIKE)}
