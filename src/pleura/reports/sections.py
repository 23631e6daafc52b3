"""What the report shows of one scored input."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
from numpy.typing import NDArray

from pleura.imaging.image import Image, UnreadableError, Volume
from pleura.imaging.reader import read_image
from pleura.inference.heatmaps import fitted
from pleura.inference.results import MOST_SIMILAR, Finding, Result, SimilarCase
from pleura.reports.nodule_pictures import locator
from pleura.reports.nodules import Nodule, outlines_on, seeks_nodules
from pleura.reports.overlays import OVERLAY_SIDE, drawn_boxes, film_picture, heat_layer
from pleura.reports.page import data_uri, jpeg_uri
from pleura.reports.urgency import is_alert, weight

PAGE_SIDE = 720
THUMBNAIL_SIDE = 200


@dataclass(frozen=True)
class Pictures:
    """All that the page needs of an input's pixels, as data URIs."""

    main: str
    """The image, the slice of a volume's first finding, or the view that locates its nodules."""
    slices: dict[int, str]
    """The other slices that findings lie on."""
    nodules: list[tuple[Nodule, str]]


def film_pictures(result: Result, image: Image | Volume) -> Pictures:
    def picture(index: int | None) -> str:
        film = film_picture(image, OVERLAY_SIDE, index)
        # So small a step needs no averaging, which would take longer than the rest.
        return jpeg_uri(cv2.resize(film, fitted(image.width, image.height, min(PAGE_SIDE, max(film.shape)))))

    first, *others = dict.fromkeys(finding.slice for finding in assessed(result) or result.findings)
    return Pictures(picture(first), {index: picture(index) for index in others if index is not None}, [])


def scan_pictures(volume: Volume, sheets: list[tuple[Nodule, NDArray[Any]]]) -> Pictures:
    main = jpeg_uri(locator(volume, [nodule for nodule, _ in sheets], PAGE_SIDE))
    return Pictures(main, {}, [(nodule, jpeg_uri(sheet)) for nodule, sheet in sheets])


def section(result: Result, pictures: Pictures) -> dict[str, Any]:
    """The context of templates/film.html or scan.html."""
    return {
        "result": result,
        "name": Path(result.path).name or result.path,
        "folder": str(Path(result.path).parent),
        "pictures": pictures,
        "template": "scan.html" if seeks_nodules(result) else "film.html",
        "rows": [_row(result, finding) for finding in assessed(result)],
        "similar": [(case, _thumbnail(case)) for case in result.similar[:MOST_SIMILAR]],
    }


def assessed(result: Result) -> list[Finding]:
    """The positive findings by urgency, then the others by probability."""

    def order(finding: Finding) -> tuple[bool, float]:
        return not finding.positive, -finding.probability * (weight(finding.name) if finding.positive else 1)

    return sorted((finding for finding in result.findings if finding.reliable), key=order)


def _row(result: Result, finding: Finding) -> dict[str, Any]:
    return {
        "finding": finding,
        "alert": is_alert(finding),
        "heat": data_uri(cv2.imencode(".png", heat_layer(finding, 64))[1].tobytes(), "image/png"),
        "boxes": drawn_boxes(finding),
        "outlines": outlines_on(result, finding.slice),
    }


def _thumbnail(case: SimilarCase) -> str | None:
    try:
        return jpeg_uri(film_picture(read_image(case.path), THUMBNAIL_SIDE)) if case.path else None
    except UnreadableError:
        return None
