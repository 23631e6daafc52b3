"""Which of a folder's DICOM files are images, and which of those are slices of one CT scan."""

from collections import defaultdict
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from pydicom import Dataset
from pydicom.tag import Tag

from pleura.imaging.dicom import SAME_PLACE, Plane, plane_of
from pleura.imaging.dicom_file import frame_count, is_localizer, non_image_kind, numbers, parse
from pleura.imaging.image import Series

MODALITY, BITS_STORED = int(Tag("Modality")), int(Tag("BitsStored"))


class Slice(NamedTuple):
    path: Path
    plane: Plane
    acquisition: list[float]


def holds_image(path: Path) -> bool:
    """True for a broken file too, so that it gets its error."""
    try:
        return not non_image_kind(parse(path, MODALITY))
    except Exception:
        return True


def gather_series(folder: Path, files: list[Path], dicoms: set[Path]) -> list[Path | Series]:
    """The folder's CT series, then its other images. Localizers go only where there is a series."""
    scans: dict[Any, list[list[Slice]]] = defaultdict(list)
    passed_over, localizers = set(), set()
    for path in filter(dicoms.__contains__, files):
        try:
            header = parse(path, MODALITY)
            if non_image_kind(header):
                passed_over.add(path)
            elif header.get("Modality") == "CT":
                if is_localizer(header):
                    localizers.add(path)
                else:
                    _add_slice(scans, path, parse(path, BITS_STORED))
        except Exception:
            continue  # it stays an input, and reading it names the cause
    stacks = [stack for stacks in scans.values() for stack in stacks if _has_depth(stack)]
    series = []
    for number, stack in enumerate(stacks, 1):
        # Of repeated slices the reader keeps the first, so that they all come from one acquisition.
        paths = tuple(each.path for each in sorted(stack, key=lambda each: each.acquisition))
        series.append(Series(folder / f"series-{number}" if len(stacks) > 1 else folder, paths))
        passed_over.update(paths, localizers)
    return [*series, *(path for path in files if path not in passed_over)]


def _add_slice(scans: dict[Any, list[list[Slice]]], path: Path, header: Dataset) -> None:
    plane = plane_of(header)
    if not plane or frame_count(header) > 1 or header.BitsStored <= 8 or header.get("SamplesPerPixel") == 3:
        return
    identity = (str(header.get(keyword)) for keyword in ("PatientID", "SeriesInstanceUID", "Rows", "Columns"))
    stacks = scans[tuple(identity)]
    stack = next((stack for stack in reversed(stacks) if stack[0].plane.is_parallel_to(plane)), None)
    if stack is None:
        stacks.append(stack := [])
    stack.append(Slice(path, plane, numbers(header, "AcquisitionNumber")))


def _has_depth(stack: list[Slice]) -> bool:
    return bool(np.ptp([each.plane.origin for each in stack], axis=0).max() > SAME_PLACE)
