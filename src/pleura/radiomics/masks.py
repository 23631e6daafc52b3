"""A mask file, laid on its image."""

import os
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pleura.imaging.failures import blamed_on
from pleura.imaging.formats import format_of
from pleura.imaging.geometry import Affine, oriented
from pleura.imaging.image import Image, UnreadableError, Volume
from pleura.imaging.voxel_files import HEADERS, read_stored
from pleura.radiomics.grids import Grid, open_picture, spacing_of, upright

TOLERANCE = 0.1  # of a voxel, anywhere in the image
MAX_SHADES = 16  # a picture with more has soft edges, not labels
MAX_GREY = 0.1  # the share of a picture that soft edges may cover
UNTURNED = np.eye(4)[[2, 1, 0, 3]]  # between (slice, row, column) and (x, y, z)

Array = NDArray[Any]


def read_mask(
    path: str | os.PathLike[str], image: Image | Volume | Grid, *, label: int | None = None
) -> NDArray[np.bool_]:
    """Where a picture, NIfTI, NRRD or MetaImage file is set, or equals `label`, in the image's own order.

    Raises `UnreadableError` if they disagree in shape, or in a spacing, direction or origin that both state.
    Only a `Grid` knows the order of its file's voxels, and where a single slice lies.
    """
    grid = Grid.of(image)
    with blamed_on(f"mask {os.fspath(path)}"):
        name = format_of(Path(path))
        if name in HEADERS:
            values = _placed(*read_stored(Path(path), name), grid)
        elif name and name != "DICOM":
            values = _picture(Path(path), lossy=name == "JPEG")
            values = _as_stored(values, grid)
        else:
            raise UnreadableError("a mask must be a picture, NIfTI, NRRD or MetaImage file")
        return _region(values) if label is None else np.asarray(values == label)


def _region(values: Array) -> NDArray[np.bool_]:
    low, high = values.min(), values.max()
    soft = values.dtype.kind == "f" and not np.array_equal(values, np.rint(values))
    if not low > -1 or (0 < low < high and not soft):
        raise UnreadableError(
            f"its values run from {low:g} to {high:g}, but a mask's background is 0 or black"
        )
    return np.asarray(values > max(high, 1) / 2 if soft else values > 0)


def _picture(path: Path, *, lossy: bool) -> Array:
    """A number for each pixel, which is 0 where it is black or transparent."""
    picture = open_picture(path)
    values = np.asarray(picture)
    if picture.mode not in ("1", "L", "F") and not picture.mode.startswith("I"):
        colours = np.asarray(picture.convert("RGBA"))
        bright, alpha = colours[..., :3].max(axis=2), colours[..., 3]
        if alpha.min() < alpha.max():
            shown = np.minimum(bright, alpha)
            bright = shown if shown.any() else alpha
        # A palette's indices are the labels, unless its colours show that index 0 is not the background.
        if picture.mode != "P" or (bright[values == 0].any() and not bright.all()):
            values = bright
    if values.dtype == np.uint8 and picture.mode != "P":
        shades = np.bincount(values.ravel())
        if lossy or (len(shades) > 128 and np.count_nonzero(shades) > MAX_SHADES):
            if shades[len(shades) // 4 + 1 : len(shades) * 3 // 4].sum() > MAX_GREY * values.size:
                raise UnreadableError("it is an image of many greys, not a mask")
            return np.asarray(values * (values > values.max() / 2))
    return values


def _as_stored(values: Array, grid: Grid) -> Array:
    """A picture states no geometry, so its rows and columns are those of the image's own file."""
    if grid.affine is None or grid.file_affine is None or grid.values.ndim == 3:
        _check_shape(values, grid)
        return values
    thin = np.abs(np.linalg.inv(grid.affine) @ grid.file_affine)[0, :3].argmax()
    return _placed(np.expand_dims(values, thin), grid.file_affine, False, grid)


def _placed(voxels: Array, affine: Affine, stated: bool, grid: Grid) -> Array:
    if grid.affine is None:
        both_state = stated and grid.spacing
        values, affine = upright(voxels, affine if both_state else UNTURNED)
        _check_shape(values, grid)
        if both_state:
            _check_spacing(spacing_of(affine), grid)
        return values

    if not stated:  # then it lies as the image's own voxels do
        affine = grid.affine if grid.file_affine is None else grid.file_affine
    # From the mask's indices to the image's. Axes in another order or sense are no disagreement.
    voxels, moved = oriented(voxels, UNTURNED @ np.linalg.inv(grid.affine) @ affine)
    moved, axes = UNTURNED @ moved, slice(3 - grid.values.ndim, 3)
    values = voxels[0] if grid.values.ndim == 2 and len(voxels) == 1 else voxels
    own = grid.affine @ moved
    _check_shape(values, grid)
    _check_spacing(spacing_of(own), grid)
    if (np.abs(moved - np.eye(4))[:3, axes] * values.shape).max() > TOLERANCE:
        raise UnreadableError("its axes differ in direction from the image's")
    shift = own[:3, 3] - grid.affine[:3, 3]
    if values.ndim == 2 and not (own[2, 3] and grid.affine[2, 3]):  # a 2D file has no height in the body
        shift[2] = 0
    if np.linalg.norm(shift) > TOLERANCE * min(spacing_of(grid.affine)[axes]):
        raise UnreadableError(f"its origin lies {np.linalg.norm(shift):.3g} mm from the image's")
    return values


def _check_shape(values: Array, grid: Grid) -> None:
    if values.shape != grid.values.shape:
        raise UnreadableError(f"its size is {_by(values.shape)}, but the image's is {_by(grid.values.shape)}")


def _check_spacing(spacing: tuple[float, ...], grid: Grid) -> None:
    own, wanted = spacing[-grid.values.ndim :], grid.spacing or ()
    if (np.abs(np.divide(own, wanted) - 1) * grid.values.shape).max() > TOLERANCE:
        raise UnreadableError(f"its spacing is {_by(own)} mm, but the image's is {_by(wanted)} mm")


def _by(sizes: tuple[float, ...]) -> str:
    """Width first."""
    return " x ".join(f"{size:g}" for size in reversed(sizes))
