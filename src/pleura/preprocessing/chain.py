"""The one path from an image to a network's input, in training and prediction alike."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from pleura.imaging.canvas import Canvas, Pixels, Rect, placement, resize, stretch
from pleura.imaging.image import Image
from pleura.preprocessing.contrast import equalise
from pleura.preprocessing.text import erase, find_text

Colours = Literal["grey", "rgb", "green-fire-blue"]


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

    @property
    def side(self) -> int:
        return self.size + 2 * self.margin

    def __call__(self, image: Image) -> Canvas:
        rows, columns = placement(image.width, image.height * image.aspect, self.side)
        film = resize(image.pixels, columns.stop - columns.start, rows.stop - rows.start)
        if self.remove_text:  # before the stretch, so that a white marker does not set the range
            film = erase(film, find_text(image.pixels))
        pixels = np.zeros((self.side, self.side), np.uint8)
        pixels[rows, columns] = stretch(film)
        return Canvas(pixels, image.width, image.height, image.modality, image.aspect)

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
        rows, columns = placement(width, height * aspect, self.side)
        across, down = width / (columns.stop - columns.start), height / (rows.stop - rows.start)
        x, y = self.margin - columns.start, self.margin - rows.start
        return Rect(x * across, y * down, self.size * across, self.size * down)
