"""The patient, study and instances that a result's DICOM objects belong to."""

import os
import re
from pathlib import Path
from typing import Any, NamedTuple

import highdicom as hd
import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydicom import Dataset, uid
from pydicom.valuerep import CUSTOMIZABLE_CHARSET_VR

from pleura import __version__
from pleura.imaging.dicom import SAME_PLACE, Plane, plane_of
from pleura.imaging.dicom_file import PIXEL_DATA, frame_count, parse
from pleura.imaging.formats import format_of
from pleura.imaging.image import Image, Series, Volume
from pleura.imaging.reader import Source
from pleura.reports.dicom.codes import long_string

# Every object has these, be they empty.
REQUIRED = (
    *("PatientName", "PatientID", "PatientBirthDate", "PatientSex"),
    *("StudyDate", "StudyTime", "StudyID", "AccessionNumber", "ReferringPhysicianName"),
)
OPTIONAL = ("IssuerOfPatientID", "StudyDescription", "PatientIdentityRemoved", "DeidentificationMethod")
UIDS = ("StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID", "SOPClassUID")
FORMS = {
    "PatientBirthDate": r"[0-9]{8}",
    "StudyDate": r"[0-9]{8}",
    "StudyTime": r"([0-9]{2}){1,2}|[0-9]{6}(\.[0-9]{1,6})?",
    "PatientSex": r"[MFO]",
}


class NoStudyError(Exception):
    """The source is nothing that a DICOM object could refer to. The message says why."""


class Frame(NamedTuple):
    header: Dataset
    numbers: list[int] | None
    """Its number, counted from 1, if its file has several."""
    plane: Plane | None

    @property
    def reference(self) -> tuple[str, str, list[int] | None]:
        return self.header.SOPClassUID, self.header.SOPInstanceUID, self.numbers


class Study:
    def __init__(self, source: Source, image: Image | Volume) -> None:
        self.headers = [_header(path) for path in _files(source)]
        self.modality = image.modality
        self._affine = image.affine if isinstance(image, Volume) else None
        self._frames = [frame for header in self.headers for frame in _frames(header, image)]

    def locate(self, points: ArrayLike, index: int | None) -> tuple[Frame, NDArray[np.float64]]:
        """The frame, and the place in it, of (x, y) points on an image or on a volume's slice.

        Both are measured from the top left corner. A volume may be turned or mirrored against its files, so
        this goes by way of the patient's coordinates. Where the files cut across the slice, as coronal ones
        do, only the points' centre is given.
        """
        points = np.asarray(points, np.float64)
        if self._affine is None:
            return self._frames[0], points
        voxels = np.column_stack([np.full(len(points), index), points[:, ::-1] - 0.5, np.ones(len(points))])
        places = voxels @ self._affine[:3].T
        origins, steps = map(np.array, zip(*(frame.plane or () for frame in self._frames), strict=True))
        normal = np.cross(*steps[0]) / np.linalg.norm(np.cross(*steps[0]))
        if np.abs(normal @ self._affine[:3, 1:3]).max() > SAME_PLACE:
            places = (places.min(axis=0, keepdims=True) + places.max(axis=0)) / 2
        distances = np.abs((places.mean(axis=0) - origins) @ normal)
        nearest = int(
            np.argmax(distances <= distances.min() + SAME_PLACE)
        )  # of repeats, the one that was read
        in_frame = (places - origins[nearest]) @ np.linalg.pinv(steps[nearest])
        return self._frames[nearest], in_frame[:, ::-1].round(2) + 0.5

    def evidence(self) -> list[Dataset]:
        """The instances by their UIDs alone, since highdicom stops at the flaws of real headers."""
        stand_ins = []
        for header in self.headers:
            stand_ins.append(stand_in := Dataset())
            for keyword in (*REQUIRED, *UIDS):
                setattr(stand_in, keyword, header.get(keyword) if keyword in UIDS else None)
        return stand_ins

    def adopt(self, dataset: Dataset) -> Dataset:
        """Give an object the source's patient and study."""
        header = self.headers[0]
        for keyword in (*REQUIRED, *OPTIONAL):
            if (value := _mended(header, keyword)) or keyword in REQUIRED:
                setattr(dataset, keyword, value)
        if dataset.get("PatientIdentityRemoved") == "YES" and "DeidentificationMethod" not in dataset:
            dataset.DeidentificationMethod = "As in the source images"
        texts = (str(element.value) for element in dataset.iterall() if element.VR in CUSTOMIZABLE_CHARSET_VR)
        if not all(map(str.isascii, texts)):  # UTF-8 only where it is needed: old archives lack it
            dataset.SpecificCharacterSet = "ISO_IR 192"
        return dataset


def new_instance(model: str, kind: str, series: int) -> dict[str, Any]:
    """Arguments for highdicom that mark an object as Pleura's research output."""
    return {
        "sop_instance_uid": hd.UID(),
        "series_number": series,
        "series_description": long_string(f"RESEARCH ONLY: Pleura {kind}, {model}"),
        "content_qualification": "RESEARCH",
        "manufacturer": "Pleura",
        "manufacturer_model_name": long_string(model),
        "software_versions": __version__,
    }


def _files(source: Source) -> tuple[Path, ...]:
    if isinstance(source, Series):
        return source.files
    if isinstance(source, str | os.PathLike) and format_of(Path(source)) == "DICOM":
        return (Path(source),)
    raise NoStudyError("not a DICOM file, so there is no study to put them in")


def _header(path: Path) -> Dataset:
    header = parse(path, PIXEL_DATA - 1)
    for keyword in UIDS:
        value = header.get(keyword) or header.file_meta.get(f"MediaStorage{keyword}")
        if not isinstance(value, str) or not value:
            raise NoStudyError(f"the source has no {keyword} to refer to")
        header.add_new(keyword, "UI", value)
    kind = uid.UID(header.SOPClassUID)
    if "Image Storage" not in kind.name or kind.is_retired:
        raise NoStudyError(f"the source's SOP class is no standard image class ({kind.name})")
    return header


def _frames(header: Dataset, image: Image | Volume) -> list[Frame]:
    count, located = frame_count(header), isinstance(image, Volume)
    return [
        Frame(header, [index + 1] if count > 1 else None, plane_of(header, index) if located else None)
        for index in range(count)
    ]


def _mended(header: Dataset, keyword: str) -> Any:
    """Names and ids as they are. Other values in the standard's form, or else empty."""
    value = header.get(keyword) or ""
    if keyword.endswith("Name"):
        return str(value)  # decoded, or pydicom might write the source's bytes
    if keyword not in FORMS:
        return value
    text = str(value).strip().upper()
    text = text.replace(":", "") if keyword.endswith("Time") else re.sub(r"[-./]|(?<=M)ALE$|EMALE$", "", text)
    return text if re.fullmatch(FORMS[keyword], text) else ""
