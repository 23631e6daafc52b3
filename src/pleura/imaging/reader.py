"""The one reader behind every command."""

import os
import stat
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pleura.imaging.discovery import find_inputs
from pleura.imaging.failures import blamed_on
from pleura.imaging.formats import format_of
from pleura.imaging.grey import to_grey
from pleura.imaging.image import Image, Series, UnreadableError, Volume
from pleura.imaging.limits import check_image_size
from pleura.imaging.pictures import read_picture

Source = str | os.PathLike[str] | NDArray[Any] | Series | Image | Volume


def read(source: Source) -> Image | Volume:
    """Read a file, a folder that holds one CT series, or an array. Raises `UnreadableError`."""
    return _read(source, volumes=True)


def read_image(source: Source) -> Image:
    """Like `read`, but a volume is an error, found before its voxels are decoded."""
    image = _read(source, volumes=False)
    if isinstance(image, Volume):
        raise UnreadableError(f"a volume of {len(image.hu):,} slices, not one image")
    return image


def _read(source: Source, *, volumes: bool) -> Image | Volume:
    if isinstance(source, Image | Volume):
        return source
    if isinstance(source, Series):
        with blamed_on(source, "series"):
            return _read_series(source, volumes=volumes)
    if isinstance(source, str | os.PathLike):
        return _read_path(source, volumes=volumes)
    with blamed_on("array", "array"):
        if getattr(source, "mode", None) in ("P", "PA", "CMYK", "YCbCr"):  # a Pillow picture
            return _read_array(np.asarray(source.convert("RGB")))  # type: ignore[attr-defined]
        return _read_array(np.asarray(source))


def _read_path(source: str | os.PathLike[str], *, volumes: bool) -> Image | Volume:
    if not os.fspath(source):
        raise UnreadableError("an empty path")
    path = Path(source)
    with blamed_on(os.fspath(source)):
        status = path.stat()
        if stat.S_ISDIR(status.st_mode):
            return _read_series(_only_series(path), volumes=volumes)
        if not stat.S_ISREG(status.st_mode):
            raise UnreadableError("not a regular file")
        if not status.st_size:
            raise UnreadableError("the file is empty")
        if not (name := format_of(path)):
            raise UnreadableError("not an image in a known format")
    with blamed_on(os.fspath(source), f"{name} file"):
        if name == "DICOM":
            from pleura.imaging.dicom import read_dicom

            return read_dicom(path, volumes=volumes)
        if name in ("NIfTI", "NRRD", "MetaImage"):
            from pleura.imaging.voxel_files import read_voxel_file

            return read_voxel_file(path, name, volumes=volumes)
        return read_picture(path, name)


def _only_series(folder: Path) -> Series:
    os.scandir(folder).close()  # fails with the cause if the folder cannot be listed
    if not (inputs := find_inputs([folder])):
        raise UnreadableError("a folder with no images")
    series = [found for found in inputs if isinstance(found, Series)]
    if len(series) != 1:
        raise UnreadableError(
            f"a folder with {len(series) or 'no'} CT series; name a file, or a folder of one series"
        )
    return series[0]


def _read_series(series: Series, *, volumes: bool) -> Volume:
    if not volumes:
        raise UnreadableError(f"a volume of {len(series.files):,} slices, not one image")
    from pleura.imaging.dicom import read_series

    return read_series(series)


def _read_array(array: NDArray[Any]) -> Image:
    if array.ndim == 3 and array.shape[2] not in (1, 3, 4) and _is_one_image(array):
        array = np.moveaxis(array, 0, -1)
    if array.ndim != 2 and not (array.ndim == 3 and array.shape[2] in (1, 3, 4)):
        raise UnreadableError(f"shape {array.shape} is not one image; pass a batch as list(batch)")
    check_image_size(array.shape[1], array.shape[0])
    return Image(to_grey(array))


def _is_one_image(planes: NDArray[Any]) -> bool:
    """Channels first. Three planes are one grey film if each is the first, rescaled; otherwise a batch."""
    if len(planes) != 3 or not planes.size:
        return len(planes) == 1
    with np.errstate(invalid="ignore", divide="ignore"):
        return bool((np.corrcoef(planes[:, ::4, ::4].reshape(3, -1)) > 0.995).all())
