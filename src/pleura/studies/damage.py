"""Ways to spoil an image. They work on the file's own pixels, with black as 0 and white as 1."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from pleura.errors import PleuraError
from pleura.imaging.image import LUNG_WINDOW, Image

Greys = NDArray[Any]


class Damage(NamedTuple):
    apply: Callable[[Greys, float, Generator], Greys]
    title: str
    strengths: tuple[float, ...]
    most: float


def _gaussian(greys: Greys, deviation: float, random: Generator) -> Greys:
    return np.asarray(greys + deviation * random.standard_normal(greys.shape, np.float32))


def _salt_and_pepper(greys: Greys, share: float, random: Generator) -> Greys:
    lots = random.random(greys.shape, np.float32)
    return np.where(lots < share, lots < share / 2, greys)


def _jpeg(greys: Greys, quality: float, _: Generator) -> Greys:
    """What lies beyond black or white, as CT values do, is kept."""
    shown = greys.clip(0, 1)
    options = [cv2.IMWRITE_JPEG_QUALITY, max(round(quality), 1)]
    packed = cv2.imencode(".jpg", np.rint(shown * 255).astype(np.uint8), options)[1]
    unpacked = np.asarray(cv2.imdecode(packed, cv2.IMREAD_GRAYSCALE), np.float32) / 255
    return np.asarray(greys - shown + unpacked)


def _contrast(greys: Greys, gain: float, _: Generator) -> Greys:
    return np.asarray((greys - greys.mean()) * gain + greys.mean())


def _rotation(greys: Greys, degrees: float, random: Generator) -> Greys:
    height, width = greys.shape
    turn = cv2.getRotationMatrix2D(((width - 1) / 2, (height - 1) / 2), degrees * random.choice([-1, 1]), 1)
    return cv2.warpAffine(greys, turn, (width, height), borderValue=[float(greys.min())])


DAMAGES = {
    "gaussian": Damage(_gaussian, "Gaussian noise, deviation", (0.02, 0.05, 0.1, 0.2), 1),
    "salt-and-pepper": Damage(_salt_and_pepper, "Salt and pepper, share", (0.01, 0.03, 0.1, 0.3), 1),
    "jpeg": Damage(_jpeg, "JPEG, quality", (50, 25, 10, 5), 100),
    "contrast": Damage(_contrast, "Contrast, gain", (1.25, 1.5, 2, 3), 100),
    "rotation": Damage(_rotation, "Rotation, degrees", (5, 10, 20, 30), 180),
}


def damaged(image: Image, kind: str, strength: float, seed: int) -> Image:
    """A CT slice stays in Hounsfield units; its black and white are the lung window's."""
    values = image.pixels if image.hu is None else image.hu
    limits = np.iinfo(values.dtype)
    black, white = (0, limits.max) if image.hu is None else LUNG_WINDOW
    greys = (values.astype(np.float32) - black) / (white - black)
    greys = DAMAGES[kind].apply(greys, strength, np.random.default_rng(seed))
    values = np.rint(greys * (white - black) + black).clip(limits.min, limits.max).astype(values.dtype)
    return replace(image, pixels=values) if image.hu is None else Image.from_hu(values, image.spacing)


def checked_strengths(asked: Mapping[str, Iterable[Any] | None] | None) -> dict[str, list[float]]:
    """Each kind's strengths, mildest first. None stands for the usual kinds, or a kind's usual strengths."""
    found = {}
    for kind, strengths in (asked or dict.fromkeys(DAMAGES)).items():
        if kind not in DAMAGES:
            raise PleuraError(f"There is no damage {kind!r}. There are: {', '.join(DAMAGES)}")
        try:
            numbers = {float(one) for one in strengths or DAMAGES[kind].strengths}
        except (TypeError, ValueError):
            numbers = {0}
        if not all(0 < one <= DAMAGES[kind].most for one in numbers):
            raise PleuraError(f"The strengths of {kind} must be numbers above 0, up to {DAMAGES[kind].most}")
        found[kind] = sorted(numbers, reverse=kind == "jpeg")
    return found
