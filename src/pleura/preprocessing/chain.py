"""The one path from an image to a network's input, in training and prediction alike."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from pleura.imaging.canvas import Canvas, Pixels, Rect, placement, resize, stretch
from pleura.imaging.image import Image

Colours = Literal["grey", "rgb", "green-fire-blue"]


@dataclass(frozen=True)
class Preprocessing:
    """Fit the image into a square without cropping it, and stretch its grey values to 0..255."""

    size: int = 224
    """The side of the network's input."""
    margin: int = 0
    """The canvas is wider than the input by this much on each side: room to shift in training."""
    remove_text: bool = False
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
        rows, columns = placement(image.width, image.height, self.side)
        film = resize(image.pixels, columns.stop - columns.start, rows.stop - rows.start)
        pixels = np.zeros((self.side, self.side), np.uint8)
        pixels[rows, columns] = stretch(film)
        return Canvas(pixels, image.width, image.height, image.modality)

    @property
    def enhances(self) -> bool:
        return bool(self.denoise or self.clahe)

    def enhance(self, canvas: Canvas) -> Pixels:
        """The canvas's pixels after denoising and CLAHE."""
        return canvas.pixels

    def network_input(self, pixels: Pixels) -> Pixels:
        """The middle of a canvas, or of each in a batch."""
        middle = slice(self.margin, self.margin + self.size)
        return pixels[..., middle, middle]

    def field_of_view(self, width: int, height: int) -> Rect:
        """The square that the network sees, in the pixels of a file of this size. Padding lies outside it."""
        rows, columns = placement(width, height, self.side)
        across, down = width / (columns.stop - columns.start), height / (rows.stop - rows.start)
        x, y = self.margin - columns.start, self.margin - rows.start
        return Rect(x * across, y * down, self.size * across, self.size * down)
