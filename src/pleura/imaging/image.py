"""What a reader returns."""

from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray


class UnreadableError(ValueError):
    """A file or array is no usable image. The message names it and the cause."""


@dataclass(frozen=True)
class Image:
    """One grey image as a viewer would show it: bones white, rows from the top."""

    pixels: NDArray[Any]
    """(height, width) of uint8 or uint16, using its type's whole range."""
    modality: str | None = None
    """What the file says it is: "xray", "ct", "mr", "ultrasound" or "other". Picture files do not say."""

    @property
    def width(self) -> int:
        return int(self.pixels.shape[1])

    @property
    def height(self) -> int:
        return int(self.pixels.shape[0])
