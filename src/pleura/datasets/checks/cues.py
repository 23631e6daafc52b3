"""What can be known of an image without looking at the lungs, as numbers for a linear model."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pleura.datasets.cache import Films
from pleura.datasets.checks.fingerprints import square
from pleura.datasets.manifest import Strings

THUMBNAIL_SIDE = 32
BORDER = 2
"""Pixels of a thumbnail: the outer sixteenth on each side."""
MOST_LEVELS = 64
SIZE_STEPS = 12


def cues(films: Films) -> dict[str, NDArray[Any]]:
    """(images, features) for each cue that varies. Labels play no part."""
    found: dict[str, NDArray[Any]] = {name: one_hot(column) for name, column in origins(films).items()}
    found |= {"image size": _size_features(films.sizes), "the border": _border_features(films)}
    return {cue: features for cue, features in found.items() if (features != features[0]).any()}


def origins(films: Films) -> dict[str, Strings]:
    """Each row's source, modality and view, as the table or else the file gives them; empty where unknown."""
    unknown = np.full(len(films), "", object)
    given = {name: films.manifest.details.get(name, unknown) for name in ("source", "modality", "view")}
    modalities = [told or own or "" for told, own in zip(given["modality"], films.modalities, strict=True)]
    return given | {"modality": np.array(modalities, object)}


def thumbnails(films: Films) -> NDArray[np.uint8]:
    return np.stack([square(canvas.film, THUMBNAIL_SIDE) for canvas in films.canvases()])


def one_hot(values: NDArray[Any]) -> NDArray[np.bool_]:
    _, level, counts = np.unique(values, return_inverse=True, return_counts=True)
    return np.asarray(level[:, None] == np.argsort(-counts, kind="stable")[:MOST_LEVELS])


def _size_features(sizes: NDArray[np.int64]) -> NDArray[np.bool_]:
    """The commonest exact sizes, and steps in width, height and proportion."""
    width, height = sizes.T
    quantiles = np.arange(1, SIZE_STEPS) / SIZE_STEPS
    steps = [each[:, None] > np.quantile(each, quantiles) for each in (width, height, width / height)]
    return np.column_stack([one_hot(width << 32 | height), width == height, *steps])


def _border_features(films: Films) -> NDArray[np.float32]:
    """Grey values of the frame, and on a log scale too, where shades of black tell machines apart."""
    frame = np.pad(np.zeros((THUMBNAIL_SIDE - 2 * BORDER,) * 2, bool), BORDER, constant_values=True)
    grey = thumbnails(films)[:, frame].astype(np.float32)
    return np.hstack([grey / 255, np.log1p(grey) / 6])
