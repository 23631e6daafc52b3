"""Made images with the statistics that the audit relies on, and data sets of them."""

import cv2
import numpy as np

from pleura.datasets.cache import decode
from pleura.datasets.manifest import Manifest
from pleura.preprocessing.chain import Preprocessing

SIDE = 256
Y, X = np.mgrid[:SIDE, :SIDE] / SIDE


def grey(plane):
    return plane.clip(0, 255).round().astype(np.uint8)


def texture(random):
    """Detail at several scales, as in tissue."""
    octaves = (random.normal(0, 1, (cells, cells)) for cells in (12, 24, 48, 96))
    return sum(cv2.resize(each, (SIDE, SIDE), interpolation=cv2.INTER_CUBIC) for each in octaves) / 2


def chest():
    lungs = sum(np.exp(-(((X - x) / 0.15) ** 2) - ((Y - 0.45) / 0.28) ** 2) for x in (0.28, 0.72))
    return 120 + 70 * Y - 100 * lungs


def film(seed):
    """Every film has the same chest, and tissue of its own."""
    return grey(chest() + 12 * texture(np.random.default_rng(seed)))


def scan(seed, slices):
    """The outline stays, and the inside changes a little from slice to slice."""
    random = np.random.default_rng(seed)
    width, height, y = random.uniform([0.3, 0.25, 0.42], [0.47, 0.4, 0.58])
    body = ((X - 0.5) / width) ** 2 + ((Y - y) / height) ** 2 < 1
    start, end = texture(random), texture(random)
    for angle in 0.35 * np.arange(slices):
        inside = 140 + 30 * (np.cos(angle) * start + np.sin(angle) * end)
        yield grey(np.where(body, inside, 15) + random.normal(0, 2, X.shape))


def saved(folder, images):
    folder.mkdir(parents=True, exist_ok=True)
    paths = []
    for index, image in enumerate(images):
        paths.append(str(folder / f"{index}.png"))
        cv2.imwrite(paths[-1], image)
    return paths


def films_of(paths, labels=None, *, exclusive=False, size=224, **details):
    labels = np.zeros((len(paths), 1), np.float32) if labels is None else np.asarray(labels, np.float32)
    unknown = np.full(len(paths), "", object)
    details = {name: np.array(column, object) for name, column in details.items()}
    classes = tuple("abc"[: labels.shape[1]])
    manifest = Manifest(
        "made", classes, exclusive, np.array(paths, object), labels, unknown, unknown, details
    )
    return decode(manifest, Preprocessing(size))
