"""Pixels for the viewer: whole images at their full depth, heat maps and thumbnails."""

import threading
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from pleura.imaging.canvas import resize
from pleura.imaging.formats import format_of
from pleura.imaging.image import LUNG_WINDOW, Image, Series, Volume
from pleura.imaging.reader import read
from pleura.inference.heatmaps import HeatMap, fitted
from pleura.reports.overlays import film_picture, palette
from pleura.reports.page import jpeg_uri

LONGEST_SIDE = 4096  # tablets refuse a larger canvas
HEAT_SIDE = 768
KEPT_BYTES = 256 * 2**20


@dataclass(frozen=True)
class Film:
    values: NDArray[Any]
    """(slices, height, width), of uint8, uint16 or, in Hounsfield units, int16."""
    window: tuple[int, int]
    """The values that are black and white at first."""
    spacing: tuple[float, float] | None

    def about(self) -> dict[str, Any]:
        slices, height, width = self.values.shape
        columns, rows = self._sent_size
        return {
            **{"width": width, "height": height, "columns": columns, "rows": rows, "slices": slices},
            **{"type": self.values.dtype.name, "window": self.window, "spacing": self.spacing},
        }

    def pixels(self, index: int) -> bytes:
        """Little-endian, row by row."""
        plane = self.values[index]
        if plane.shape[::-1] != self._sent_size:
            plane = resize(plane, *self._sent_size)
        return bytes(plane.astype(plane.dtype.newbyteorder("<"), copy=False).tobytes())

    @property
    def _sent_size(self) -> tuple[int, int]:
        _, height, width = self.values.shape
        return fitted(width, height, min(max(width, height), LONGEST_SIDE))


class Films:
    """The last few that were looked at, so that a scan is not decoded again for each slice."""

    def __init__(self) -> None:
        self._kept: dict[Path | Series, Film] = {}
        self._decoding = threading.Lock()

    def __getitem__(self, source: Path | Series) -> Film:
        with self._decoding:
            film = self._kept.pop(source) if source in self._kept else _film(source)
            self._kept[source] = film
            while sum(kept.values.nbytes for kept in self._kept.values()) > max(
                KEPT_BYTES, film.values.nbytes
            ):
                del self._kept[next(iter(self._kept))]
            return film


def thumbnail(image: Image | Volume, side: int = 88) -> str:
    return jpeg_uri(film_picture(image, side))


def heat_png(heatmap: HeatMap) -> bytes:
    return _coloured(heatmap.pixels(HEAT_SIDE))


def legend_png() -> bytes:
    return _coloured(np.arange(256)[None])


def _coloured(heat: NDArray[Any]) -> bytes:
    """In the report's colours, but opaque where it is hottest: the viewer fades it."""
    colours = palette().copy()
    colours[:, 3] = np.rint(colours[:, 3] * (255 / colours[:, 3].max()))
    return cv2.imencode(".png", colours.take(heat, axis=0))[1].tobytes()


def _film(source: Path | Series) -> Film:
    image = read(source)
    if isinstance(image, Volume):
        return Film(image.hu, LUNG_WINDOW, image.spacing[1:])
    if image.hu is not None:
        return Film(image.hu[None], LUNG_WINDOW, image.spacing)
    white = np.iinfo(image.pixels.dtype).max
    if isinstance(source, Path) and (whole := _unwindowed(source)) is not None:
        within = whole[(image.pixels > 0) & (image.pixels < white)]
        if within.size and within.min() < within.max():
            return Film(whole[None], (int(within.min()), int(within.max())), image.spacing)
    return Film(image.pixels[None], (0, white), image.spacing)


def _unwindowed(path: Path) -> NDArray[Any] | None:
    """A DICOM film with the values outside its own window too, which the reader clips."""
    if format_of(path) != "DICOM":
        return None
    from pleura.imaging.dicom_display import to_image
    from pleura.imaging.dicom_file import open_dicom, stored_frames

    dataset = open_dicom(path)
    curved = dataset.get("VOILUTSequence") or dataset.get("VOILUTFunction") == "SIGMOID"
    if curved or dataset.pop("WindowCenter", None) is None:
        return None
    return to_image(dataset, next(stored_frames(dataset))).pixels
