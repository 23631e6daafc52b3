"""DICOM films and slices as images, and CT series and multi-frame files as volumes."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset

from pleura.imaging.dicom_display import hounsfield, is_in_hu, to_image
from pleura.imaging.dicom_file import frame_count, frame_group, numbers, open_dicom, stored_frames
from pleura.imaging.failures import blamed_on
from pleura.imaging.geometry import Affine, affine_from, oriented
from pleura.imaging.image import Image, Series, UnreadableError, Volume
from pleura.imaging.limits import MAX_VOLUME_BYTES, check_bytes

SAME_PLACE = 0.01  # mm
UNEVENNESS = 0.1  # of the distance between slices; positions are written with few digits


class Plane(NamedTuple):
    """Where a slice lies, in patient millimetres."""

    origin: NDArray[np.float64]
    steps: NDArray[np.float64]
    """(2, 3): from one row to the next, and from one column to the next."""

    def is_parallel_to(self, other: "Plane") -> bool:
        """And has pixels of the same size."""
        return bool(np.abs(self.steps - other.steps).max() < 1e-3)


def plane_of(dataset: Dataset, frame: int = 0) -> Plane | None:
    origin = numbers(frame_group(dataset, frame, "PlanePositionSequence"), "ImagePositionPatient")
    cosines = numbers(frame_group(dataset, frame, "PlaneOrientationSequence"), "ImageOrientationPatient")
    spacing = numbers(frame_group(dataset, frame, "PixelMeasuresSequence"), "PixelSpacing")
    if (len(origin), len(cosines), len(spacing)) != (3, 6, 2):
        return None
    return Plane(np.array(origin), np.reshape(cosines, (2, 3))[::-1] * np.reshape(spacing, (2, 1)))


def read_dicom(path: Path, *, volumes: bool) -> Image | Volume:
    dataset = open_dicom(path)
    count = frame_count(dataset)
    if count == 1:
        return to_image(dataset, next(stored_frames(dataset)))
    if dataset.get("Modality") != "CT":
        raise UnreadableError(f"holds {count:,} frames, not one image, and is not CT")
    if not volumes:
        raise UnreadableError(f"a volume of {count:,} slices, not one image")
    if len(dataset.get("PerFrameFunctionalGroupsSequence") or ()) != count:
        raise UnreadableError(f"holds {count:,} frames, but does not say where each lies")
    order, affine = _stack([plane_of(dataset, frame) for frame in range(count)])
    hu = _filled(_slices(dataset), (count, dataset.Rows, dataset.Columns))
    return Volume(*oriented(hu[order], affine))


def read_series(series: Series) -> Volume:
    planes, shapes = [], set()
    for path in series.files:
        with blamed_on(path.name, "DICOM file"):
            dataset = open_dicom(path)
            planes.append(plane_of(dataset))
            shapes.add((dataset.Rows, dataset.Columns))
    order, affine = _stack(planes)
    if len(shapes) > 1:
        raise UnreadableError("its slices differ in size")

    def slices() -> Iterator[NDArray[np.int16]]:
        for index in order:
            with blamed_on(series.files[index].name, "DICOM file"):
                yield next(_slices(open_dicom(series.files[index])))

    return Volume(*oriented(_filled(slices(), (len(order), *shapes.pop())), affine))


def _slices(dataset: Dataset) -> Iterator[NDArray[np.int16]]:
    for frame, stored in enumerate(stored_frames(dataset)):
        if frame == 0 and not is_in_hu(dataset, stored):
            raise UnreadableError("its values are not Hounsfield units")
        yield hounsfield(dataset, stored, frame)


def _filled(slices: Iterable[NDArray[Any]], shape: tuple[int, int, int]) -> NDArray[np.int16]:
    check_bytes(2 * shape[0] * shape[1] * shape[2], MAX_VOLUME_BYTES)
    hu = np.empty(shape, np.int16)
    for place, values in zip(hu, slices, strict=True):
        place[:] = values
    return hu


def _stack(located: list[Plane | None]) -> tuple[list[int], Affine]:
    """The slices in order along their normal, the first of each repeated one, and their geometry."""
    planes = [plane for plane in located if plane]
    if not planes or len(planes) < len(located):
        raise UnreadableError("its slices do not say where they lie")
    if not all(planes[0].is_parallel_to(plane) for plane in planes):
        raise UnreadableError("its slices differ in orientation or pixel size")
    normal = np.cross(*planes[0].steps)
    origins = np.array([plane.origin for plane in planes])
    depths = origins @ normal / (np.linalg.norm(normal) or 1)
    ranked = np.argsort(depths)
    places = np.split(ranked, np.flatnonzero(np.diff(depths[ranked]) > SAME_PLACE) + 1)
    order = [int(repeats.min()) for repeats in places]
    if len(order) < 2:
        raise UnreadableError("its slices all lie in one place")
    moves = np.diff(origins[order], axis=0)
    step = moves.mean(axis=0)
    if np.linalg.norm(moves - step, axis=1).max() > UNEVENNESS * np.linalg.norm(step):
        gaps = np.linalg.norm(moves, axis=1)
        raise UnreadableError(
            f"its slices are unevenly spaced ({gaps.min():.3g} to {gaps.max():.3g} mm): some may be missing"
        )
    return order, affine_from(np.array([step, *planes[0].steps]), origins[order[0]])
