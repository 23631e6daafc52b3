"""The one path from an image to a network's input, in training and prediction alike."""

from dataclasses import asdict, dataclass, replace
from typing import Literal

import cv2
import numpy as np

from pleura.imaging.canvas import Canvas, Pixels, Rect, placement, resize, stretch
from pleura.imaging.image import Image
from pleura.preprocessing.contrast import equalise
from pleura.preprocessing.text import erase, find_text

Colours = Literal["grey", "rgb", "green-fire-blue"]
IMPORTED_ONLY = {"fit": "pad", "stretch": True}
"""Fields that differ from these values only in imported models. They are no settings."""


@dataclass(frozen=True)
class Preprocessing:
    """Fit the image into a square without cropping it, and stretch its grey values to 0..255."""

    size: int = 224
    """The side of the network's input."""
    margin: int = 0
    """The canvas is wider than the input by this much on each side: room to shift in training."""
    remove_text: bool = False
    """Paint over burnt-in text and side markers."""
    denoise: float = 0
    """The weight of total-variation denoising; 0 leaves it out."""
    clahe: float = 0
    """CLAHE's clip limit; 0 leaves it out."""
    colours: Colours = "grey"
    """The network looks these up itself, so that augmentation works on grey values."""
    fit: Literal["pad", "crop", "squash"] = "pad"
    """How an image becomes square: by black bars, by its middle alone, or out of proportion."""
    stretch: bool = True
    """Without it, grey values are only scaled to 8 bits."""

    def __repr__(self) -> str:
        """It is the key of cached pixels."""
        shown = (
            f"{name}={value!r}" for name, value in asdict(self).items() if IMPORTED_ONLY.get(name) != value
        )
        return f"Preprocessing({', '.join(shown)})"

    @property
    def side(self) -> int:
        return self.size + 2 * self.margin

    def __call__(self, image: Image) -> Canvas:
        x, y, width, height = self._taken(image.width, image.height)
        taken = image.pixels[y : y + height, x : x + width]
        aspect = image.aspect if self.fit == "pad" else image.width / image.height
        rows, columns = placement(image.width, image.height * aspect, self.side)
        film = resize(taken, columns.stop - columns.start, rows.stop - rows.start)
        if self.remove_text:  # before the stretch, so that a white marker does not set the range
            film = erase(film, find_text(taken))
        pixels = np.zeros((self.side, self.side), np.uint8)
        pixels[rows, columns] = (
            stretch(film) if self.stretch else cv2.convertScaleAbs(film, alpha=255 / np.iinfo(film.dtype).max)
        )
        return Canvas(pixels, image.width, image.height, image.modality, aspect)

    def _taken(self, width: int, height: int) -> tuple[int, int, int, int]:
        """The left, top, width and height of the file's pixels that go onto the canvas."""
        if self.fit != "crop":
            return 0, 0, width, height
        side = min(width, height)
        return width // 2 - side // 2, height // 2 - side // 2, side, side

    @property
    def enhances(self) -> bool:
        return bool(self.denoise or self.clahe)

    def enhance(self, canvas: Canvas) -> Pixels:
        """The canvas's pixels after denoising and CLAHE."""
        if not self.enhances:
            return canvas.pixels
        enhanced = replace(canvas, pixels=canvas.pixels.copy())
        film = enhanced.film  # a view, so the padding stays black
        if self.denoise:
            from pleura.preprocessing.denoising import denoise

            film[:] = denoise(film, self.denoise)
        if self.clahe:
            film[:] = equalise(film, self.clahe)
        return enhanced.pixels

    def network_input(self, pixels: Pixels) -> Pixels:
        """The middle of a canvas, or of each in a batch."""
        middle = slice(self.margin, self.margin + self.size)
        return pixels[..., middle, middle]

    def field_of_view(self, width: int, height: int, aspect: float = 1) -> Rect:
        """The square that the network sees, in the pixels of a file of this size. Padding lies outside it."""
        rows, columns = placement(width, height * aspect if self.fit == "pad" else width, self.side)
        left, top, width, height = self._taken(width, height)
        across, down = width / (columns.stop - columns.start), height / (rows.stop - rows.start)
        x, y = self.margin - columns.start, self.margin - rows.start
        return Rect(left + x * across, top + y * down, self.size * across, self.size * down)
