"""The one reader behind every command."""

import os
from typing import Any

import cv2
from numpy.typing import NDArray

from pleura.imaging.image import Image, UnreadableError

Source = str | os.PathLike[str] | NDArray[Any] | Image


def read_image(source: Source) -> Image:
    if isinstance(source, Image):
        return source
    pixels = cv2.imread(os.fspath(source), 0) if isinstance(source, str | os.PathLike) else source
    if pixels is None:
        raise UnreadableError(f"{source}: not an image")
    return Image(pixels)
