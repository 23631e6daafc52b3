"""Values to measure and where they lie. Unlike `pleura.read`, this stretches and rounds nothing."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pleura.imaging.failures import blamed_on
from pleura.imaging.formats import format_of
from pleura.imaging.geometry import Affine, affine_from, oriented
from pleura.imaging.grey import looks_like_hu
from pleura.imaging.image import Image, Series, UnreadableError, Volume
from pleura.imaging.limits import check_image_size
from pleura.imaging.reader import read
from pleura.imaging.voxel_files import HEADERS, read_stored


@dataclass(frozen=True)
class Grid:
    values: NDArray[Any]
    """2D or 3D, the way round that `Image` and `Volume` are."""
    unit: str
    """"HU"; "stored" for a file's own numbers; or "displayed" for grey as a viewer shows it."""
    spacing: tuple[float, ...] | None = None
    affine: Affine | None = None
    """As a `Volume`'s; an image is its slice 0."""
    file_affine: Affine | None = None
    """The same for the voxels in the order of their file, where they were turned on reading."""

    @classmethod
    def of(cls, image: "Image | Volume | Grid") -> "Grid":
        if isinstance(image, Grid):
            return image
        if isinstance(image, Volume):
            return cls(image.hu, "HU", image.spacing, image.affine)
        if image.hu is not None:
            return cls(image.hu, "HU", image.spacing)
        return cls(image.pixels, "displayed", image.spacing)


def read_grid(source: str | os.PathLike[str] | Series) -> Grid:
    """Read a file, a CT series, or a folder that holds one. Raises `UnreadableError`."""
    if isinstance(source, Series):
        return Grid.of(read(source))
    path = Path(source)
    with blamed_on(source):
        name = format_of(path) if path.is_file() else None
    if name in HEADERS:
        with blamed_on(source, f"{name} file"):
            voxels, affine, stated = read_stored(path, name)
            values, turned = upright(voxels, affine)
        unit = "HU" if looks_like_hu(values) else "stored"
        if not stated:
            return Grid(values, unit)
        return Grid(values, unit, spacing_of(turned)[-values.ndim :], turned, affine)
    grid = Grid.of(read(path))
    with blamed_on(source, f"{name} file"):
        if name == "DICOM" and grid.values.ndim == 2:
            return Grid(grid.values, grid.unit, grid.spacing, _slice_affine(path))
        if name in ("PNG", "TIFF") and grid.values.dtype == np.uint16:  # the reader has stretched it
            picture = open_picture(path)
            if picture.mode.startswith(("I", "F")):
                return Grid(np.asarray(picture), "stored")
    return grid


def upright(voxels: NDArray[Any], affine: Affine) -> tuple[NDArray[Any], Affine]:
    """The way round that `pleura.read` gives them: 2D if they are one slice."""
    voxels, affine = oriented(voxels, affine)
    if 1 not in voxels.shape:
        return voxels, affine
    thin = voxels.shape.index(1)
    values, affine = voxels.squeeze(thin), affine[:, [thin, *np.delete(range(4), thin)]]
    if thin:  # the head is at the top
        affine[:, 3] += affine[:, 1] * (len(values) - 1)
        affine[:, 1] *= -1
        values = values[::-1]
    return values, affine


def spacing_of(affine: Affine) -> tuple[float, ...]:
    return tuple(np.linalg.norm(affine[:3, :3], axis=0).tolist())


def open_picture(path: Path) -> Any:
    """As a Pillow picture, upright."""
    import PIL.Image
    import PIL.ImageOps

    with PIL.Image.open(path) as picture:
        check_image_size(*picture.size)
        if (frames := getattr(picture, "n_frames", 1)) > 1:
            raise UnreadableError(f"holds {frames:,} frames, not one image")
        return PIL.ImageOps.exif_transpose(picture)


def _slice_affine(path: Path) -> Affine | None:
    from pleura.imaging.dicom import plane_of
    from pleura.imaging.dicom_file import open_dicom

    if not (plane := plane_of(open_dicom(path))) or not (normal := np.cross(*plane.steps[::-1])).any():
        return None
    return affine_from(np.array([normal, *plane.steps]), plane.origin)
