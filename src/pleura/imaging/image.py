"""What a reader returns."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

LUNG_WINDOW = (-1350, 150)  # HU: level -600, width 1500


class UnreadableError(ValueError):
    """A file or array is no usable image. The message names it and the cause."""


@dataclass(frozen=True)
class Image:
    """One grey image as a viewer would show it: bones white, rows from the top."""

    pixels: NDArray[Any]
    """(height, width) of uint8 or uint16, using its type's whole range."""
    modality: str | None = None
    """What the file says it is: "xray", "ct", "mr", "ultrasound" or "other". Picture files do not say."""
    hu: NDArray[np.int16] | None = None
    """A CT slice's Hounsfield units, of which `pixels` is the lung window. None if it was saved windowed."""
    spacing: tuple[float, float] | None = None
    """Millimetres between rows and between columns, where the file says."""
    view: str | None = None
    """DICOM's View Position, such as "PA", "AP" or "LL"."""

    @classmethod
    def from_hu(cls, hu: NDArray[np.int16], spacing: tuple[float, float] | None = None) -> "Image":
        low, high = LUNG_WINDOW
        pixels = np.rint((hu.clip(low, high) - low) * np.float32(255 / (high - low))).astype(np.uint8)
        return cls(pixels, "ct", hu, spacing)

    @property
    def width(self) -> int:
        return int(self.pixels.shape[1])

    @property
    def height(self) -> int:
        return int(self.pixels.shape[0])

    @property
    def aspect(self) -> float:
        """A pixel's height over its width; 1 where they differ by under 2%, or absurdly."""
        ratio = self.spacing[0] / self.spacing[1] if self.spacing else 1
        return ratio if 1.02 < max(ratio, 1 / ratio) <= 10 else 1


@dataclass(frozen=True)
class Volume:
    """A CT scan. Slices run to the head, rows to the back and columns to the patient's left."""

    hu: NDArray[np.int16]
    """(slices, height, width) in Hounsfield units. Nothing is resampled."""
    affine: NDArray[np.float64]
    """4 x 4, from (slice, row, column, 1) to DICOM's patient millimetres (left, back, head, 1)."""
    modality: str = "ct"

    @property
    def spacing(self) -> tuple[float, float, float]:
        """Millimetres between slices, rows and columns."""
        slices, rows, columns = np.linalg.norm(self.affine[:3, :3], axis=0).tolist()
        return slices, rows, columns

    @property
    def width(self) -> int:
        return int(self.hu.shape[2])

    @property
    def height(self) -> int:
        return int(self.hu.shape[1])

    def position(self, index: float, row: float, column: float) -> NDArray[np.float64]:
        """The patient's (x, y, z) in millimetres at a voxel's centre."""
        return np.asarray(self.affine[:3] @ [index, row, column, 1.0])

    def slice(self, index: int) -> Image:
        return Image.from_hu(self.hu[index], self.spacing[1:])


@dataclass(frozen=True)
class Series:
    """The DICOM files of one CT scan, not yet read."""

    path: Path
    """For display: the folder, followed by `series-N` if it holds several."""
    files: tuple[Path, ...]

    def __str__(self) -> str:
        return str(self.path)
