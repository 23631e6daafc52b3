"""Secondary captures: a picture of each positive finding or nodule, with a caption under it."""

import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import highdicom as hd
import matplotlib
import numpy as np
import PIL.Image
from numpy.typing import NDArray
from PIL import ImageDraw, ImageFont
from pydicom import Dataset

from pleura.imaging.canvas import Pixels, resize
from pleura.imaging.dicom_file import OWN_PICTURE
from pleura.imaging.image import Image, Volume
from pleura.inference.heatmaps import fitted
from pleura.inference.results import Result
from pleura.reports.dicom.study import Frame, Study, new_instance
from pleura.reports.nodule_pictures import locator, nodule_sheet
from pleura.reports.nodules import nodules, outlines_on, seeks_nodules
from pleura.reports.overlays import OVERLAY_SIDE, film_picture, overlay
from pleura.reports.urgency import is_alert
from pleura.wording import NOTICE, percent

SERIES_NUMBER = 9002
FONT = Path(matplotlib.get_data_path(), "fonts", "ttf", "DejaVuSans.ttf")
FONT_SIZE, LINE_HEIGHT, LETTER_WIDTH = 20, 28, 12
# What is true of the source's pixels is true of a picture that shows them.
INHERITED = {"BurnedInAnnotation": "YES", "RecognizableVisualFeatures": "YES", "LossyImageCompression": "01"}


class Picture(NamedTuple):
    subject: str
    caption: str
    pixels: NDArray[Any]
    """BGR."""
    frame: Frame | None
    """None for one that is made from the whole volume."""


def captures(study: Study, result: Result, image: Image | Volume) -> Iterator[tuple[str, Dataset]]:
    """One series, as (subject, object)."""
    series, source = hd.UID(), study.headers[0]
    unassessed = ", ".join(finding.name for finding in result.findings if not finding.reliable)
    footer = [
        unassessed and f"Not assessed: {unassessed}.",
        result.note,
        f"Pleura, model {result.model}. {NOTICE}",
    ]
    if isinstance(image, Volume) and seeks_nodules(result):
        pictures = _nodule_pictures(study, result, image)
    else:
        pictures = _finding_pictures(study, result, image)
    for number, picture in enumerate(pictures, 1):
        lines = [line.replace("_", " ") for line in (picture.caption, *footer) if line]
        capture: Dataset = hd.sc.SCImage(
            *(_captioned(picture.pixels, lines), "RGB", 8, "PATIENT", source.StudyInstanceUID, series),
            instance_number=number,
            patient_orientation=("L", "F"),  # highdicom demands one; the true one follows
            **new_instance(result.model, "overlays", SERIES_NUMBER),
        )
        capture.PatientOrientation = source.get("PatientOrientation") if isinstance(image, Image) else None
        capture.ImageType = ["DERIVED", "SECONDARY", OWN_PICTURE]
        capture.ConversionType = "WSD"
        capture.Laterality = None
        capture.ImageComments = " ".join(lines)
        if picture.frame:
            capture.SourceImageSequence = [_reference(picture.frame)]
        for keyword, worst in INHERITED.items():
            stated = {str(header.get(keyword) or "").upper() for header in study.headers}
            if worst in stated or stated in ({"NO"}, {"00"}):
                setattr(capture, keyword, worst if worst in stated else stated.pop())
        yield picture.subject, study.adopt(capture)


def _nodule_pictures(study: Study, result: Result, volume: Volume) -> Iterator[Picture]:
    found = [nodule for nodule in nodules(result) if nodule.positive]
    caption = f"Nodules found: {len(found) or 'none'}. Seen from the front."
    yield Picture("overview", caption, locator(volume, found, OVERLAY_SIDE), None)
    for nodule in found:
        frame, _ = study.locate([np.add(nodule.box[:2], np.divide(nodule.box[2:4], 2))], nodule.box.slice)
        yield Picture(nodule.name, f"{nodule.summary}.", nodule_sheet(volume, nodule), frame)


def _finding_pictures(study: Study, result: Result, image: Image | Volume) -> Iterator[Picture]:
    def plain(index: int | None) -> tuple[Pixels, Frame]:
        film = resize(
            film_picture(image, OVERLAY_SIDE, index), *fitted(image.width, image.height, OVERLAY_SIDE)
        )
        return film, study.locate([(image.width / 2, image.height / 2)], index)[0]

    alerts = list(filter(is_alert, result.positives))
    for finding in alerts:
        film, frame = plain(finding.slice)
        where = "" if finding.slice is None else f", slice {finding.slice}"
        caption = (
            f"{finding.name} {percent(finding.probability)}, positive from {percent(finding.threshold)}"
            f"{where}. Colour shows where the model looked."
        )
        yield Picture(
            finding.name, caption, overlay(film, finding, outlines_on(result, finding.slice)), frame
        )
    if not alerts:
        film, frame = plain(len(image.hu) // 2 if isinstance(image, Volume) else None)
        caption = "Nothing flagged, which rules nothing out." * any(
            found.reliable for found in result.findings
        )
        yield Picture("overview", caption, cv2.cvtColor(film, cv2.COLOR_GRAY2BGR), frame)


def _captioned(picture: NDArray[Any], lines: list[str]) -> NDArray[np.uint8]:
    """RGB. The caption lies below the picture, so that it hides nothing."""
    height, width = len(picture), max(picture.shape[1], OVERLAY_SIDE // 2)
    wrapped = [part for line in lines for part in textwrap.wrap(line, width // LETTER_WIDTH)]
    page = PIL.Image.new("RGB", (width, height + LINE_HEIGHT * (len(wrapped) + 1)))
    page.paste(PIL.Image.fromarray(picture[..., ::-1]))
    pen, font = ImageDraw.Draw(page), ImageFont.truetype(FONT, FONT_SIZE)
    for row, line in enumerate(wrapped):
        pen.text((LETTER_WIDTH, height + LINE_HEIGHT * (row + 0.5)), line, "white", font)
    return np.asarray(page)


def _reference(frame: Frame) -> Dataset:
    item = Dataset()
    item.ReferencedSOPClassUID, item.ReferencedSOPInstanceUID, numbers = frame.reference
    if numbers:
        item.ReferencedFrameNumber = numbers
    return item
