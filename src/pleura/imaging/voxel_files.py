"""NIfTI, NRRD and MetaImage files as volumes, or as images where they hold one slice."""

import gzip
import math
import zlib
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from pleura.imaging.geometry import Affine, affine_from, oriented
from pleura.imaging.grey import looks_like_hu, to_grey, to_hu
from pleura.imaging.image import Image, UnreadableError, Volume
from pleura.imaging.limits import MAX_VOLUME_BYTES, check_bytes, check_image_size
from pleura.imaging.voxel_headers import Header, metaimage_header, nifti_header, nrrd_header

SLACK = 2**20  # bytes beside the voxels
HEADERS = {"NIfTI": nifti_header, "NRRD": nrrd_header, "MetaImage": metaimage_header}


def read_voxel_file(path: Path, name: str, *, volumes: bool) -> Image | Volume:
    header = HEADERS[name](path)
    sizes = _checked_sizes(header)
    thinnest = min(sizes)
    if thinnest > 1 and not volumes:
        raise UnreadableError(f"a volume of {sizes[2]:,} slices, not one image")
    if thinnest > 1 and header.steps is None:
        raise UnreadableError("does not state its orientation and voxel size")
    voxels = _voxels(header).reshape(sizes[::-1])
    return _image(voxels, header) if thinnest == 1 else _volume(voxels, header)


def read_stored(path: Path, name: str) -> tuple[NDArray[Any], Affine, bool]:
    """The file's own values in its own order, as 3D; their affine; and whether the file states it."""
    header = HEADERS[name](path)
    sizes = _checked_sizes(header)
    return _scaled(_voxels(header).reshape(sizes[::-1]), header), _affine(header), header.steps is not None


def _checked_sizes(header: Header) -> tuple[int, ...]:
    sizes = (*header.sizes, 1, 1)[:3]
    if math.prod(header.sizes[3:]) != 1:
        raise UnreadableError(f"has {len(header.sizes)} dimensions {header.sizes}, not two or three")
    if header.dtype.kind not in "iuf":
        raise UnreadableError("its voxels are colours or complex numbers")
    thinnest, height, width = sorted(sizes)
    check_image_size(width, height if thinnest > 0 else 0, header.dtype.itemsize)
    check_bytes(math.prod(sizes) * max(2, header.dtype.itemsize), MAX_VOLUME_BYTES)
    return sizes


def _volume(voxels: NDArray[Any], header: Header) -> Volume:
    hu = np.empty(voxels.shape, np.int16)
    for place, stored in zip(hu, voxels, strict=True):  # a slice at a time, to need little memory
        place[:] = to_hu(_scaled(stored, header))
    if not looks_like_hu(hu):
        raise UnreadableError(f"its values, {hu.min()} to {hu.max()}, are not Hounsfield units")
    return Volume(*oriented(hu, _affine(header)))


def _image(voxels: NDArray[Any], header: Header) -> Image:
    voxels, affine = oriented(voxels, _affine(header))
    thin = voxels.shape.index(1)
    values = _scaled(voxels.squeeze(thin), header)
    if thin:  # seen from the front or the side, the head is at the top
        values = values[::-1]
    rows, columns = np.delete(np.linalg.norm(affine[:3, :3], axis=0), thin).tolist()
    spacing = None if header.steps is None else (rows, columns)
    if looks_like_hu(values):
        return Image.from_hu(to_hu(values), spacing)
    return Image(to_grey(values), spacing=spacing)


def _scaled(stored: NDArray[Any], header: Header) -> NDArray[Any]:
    if (header.slope, header.intercept) == (1, 0):
        return stored
    return np.asarray(stored * np.float32(header.slope) + np.float32(header.intercept))


def _affine(header: Header) -> Affine:
    """For the array as it lies in memory, slowest axis first."""
    steps, origin = np.eye(3), np.zeros(3)
    if header.steps is not None:
        stated, start = header.steps[:3, :3], header.origin[:3]
        steps[: stated.shape[0], : stated.shape[1]], origin[: len(start)] = stated, start
        if math.prod(header.sizes[2:]) == 1:  # one slice needs no thickness
            steps[2] = np.cross(steps[0], steps[1])
    return affine_from(steps[::-1], origin)


def _voxels(header: Header) -> NDArray[Any]:
    count, skip = math.prod(header.sizes), max(header.skip, 0)
    size = count * header.dtype.itemsize
    check_bytes(max(skip + size, header.file.stat().st_size), MAX_VOLUME_BYTES + SLACK)
    with header.file.open("rb") as file:
        file.seek(header.start)
        data = _inflated(file, header.compression, skip + size + SLACK) if header.compression else file.read()
    if len(data) < skip + size:
        raise UnreadableError(f"truncated: it has {len(data):,} of {skip + size:,} bytes")
    return np.frombuffer(data, header.dtype, count, len(data) - size if header.skip < 0 else skip)


def _inflated(file: BinaryIO, compression: str, limit: int) -> bytes:
    """The stream must end within the limit, since only its end holds the checksum."""
    if compression == "gzip":
        data = gzip.GzipFile(fileobj=file).read(limit)
        ended = len(data) < limit
    else:
        stream = zlib.decompressobj(47)
        data, ended = stream.decompress(file.read(), limit), stream.eof
    if not ended:
        raise UnreadableError("damaged or truncated: its compressed voxels do not end where they should")
    return data
