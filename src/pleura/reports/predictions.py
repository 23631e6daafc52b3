"""The folder that `predict --out` writes: overlays, tables, and a report with the most urgent first."""

import heapq
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import cv2

from pleura.imaging.discovery import NOT_INPUTS
from pleura.imaging.image import Image
from pleura.inference.heatmaps import fitted
from pleura.inference.results import Finding, Result
from pleura.reports.overlays import drawn_boxes, film_picture, heat_layer, overlay
from pleura.reports.page import data_uri, jpeg, write_page
from pleura.reports.tables import csv_writer, jsonl_writer, open_text
from pleura.reports.urgency import urgency, weight
from pleura.storage import replacing

OVERLAY_SIDE = 1024
PAGE_SIDE = 720
PICTURED = 100  # the report shows this many films, and lists the rest


@dataclass(frozen=True)
class Drawn:
    result: Result
    film: bytes = b""
    """JPEG."""
    overlays: tuple[tuple[str, float, str], ...] = ()
    """Name, probability and file name, for each positive finding."""


class Line(NamedTuple):
    """The little that is kept of every film, so that memory stays flat."""

    urgency: float
    earliness: int
    path: str
    overlays: tuple[tuple[str, float, str], ...]


def prepare_overlays(folder: Path) -> None:
    """Make their folder, marked so that no later search takes them for films."""
    overlays = folder / "overlays"
    if overlays.exists() and not (overlays / NOT_INPUTS).exists():
        raise FileExistsError(f"{folder} already holds overlays; choose another folder")
    for left_by_a_broken_run in overlays.glob("[0-9][0-9][0-9][0-9][0-9]*-*-[0-9][0-9]*-*.jpg"):
        left_by_a_broken_run.unlink()
    overlays.mkdir(exist_ok=True)
    (overlays / NOT_INPUTS).touch()


def draw(folder: Path, number: int, result: Result, image: Image | None) -> Drawn:
    """Write an overlay for each finding that has boxes. Numbers keep files of equal names apart."""
    if image is None or result.status != "ok":
        return Drawn(result)
    film = film_picture(image, OVERLAY_SIDE)
    files = {}
    for index, finding in enumerate(result.findings, 1):
        if finding.boxes:
            name = f"{number:05}-{_slug(Path(result.path).stem)}-{index:02}-{_slug(finding.name)}.jpg"
            (folder / "overlays" / name).write_bytes(jpeg(overlay(film, finding)))
            files[finding.name] = name
    overlays = tuple((f.name, f.probability, files.get(f.name, "")) for f in result.positives)
    page_size = fitted(image.width, image.height, min(PAGE_SIDE, max(film.shape)))
    return Drawn(result, jpeg(cv2.resize(film, page_size)), overlays)


def write_predictions(
    folder: Path, drawn: Iterable[Drawn], name: str, card: dict[str, Any]
) -> Iterator[Result]:
    """Pass each result on as it comes; the tables and the report appear after the last."""
    lines: list[Line] = []
    pictured: list[tuple[Line, Drawn]] = []
    unread: list[Result] = []
    with (
        replacing(folder / "results.jsonl") as jsonl_path,
        replacing(folder / "results.csv") as csv_path,
        open_text(jsonl_path) as jsonl_file,
        open_text(csv_path) as csv_file,
    ):
        writers = jsonl_writer(jsonl_file), csv_writer(csv_file)
        for number, one in enumerate(drawn):
            for write in writers:
                write(one.result)
            if one.result.status == "ok":
                lines.append(Line(urgency(one.result), -number, one.result.path, one.overlays))
                (heapq.heappush if len(pictured) < PICTURED else heapq.heappushpop)(
                    pictured, (lines[-1], one)
                )
            else:
                unread.append(one.result)
            yield one.result
    write_page(
        folder / "report.html",
        "predictions.html",
        model=name,
        card=card,
        films=[_view(one) for _, one in sorted(pictured, reverse=True)],
        rest=sorted(lines, reverse=True)[PICTURED:],
        scored=len(lines),
        flagged=sum(line.urgency > 0 for line in lines),
        unread=unread,
    )


def _view(one: Drawn) -> dict[str, Any]:
    def order(finding: Finding) -> tuple[bool, float]:
        return not finding.positive, -finding.probability * (weight(finding.name) if finding.positive else 1)

    assessed = sorted((finding for finding in one.result.findings if finding.reliable), key=order)
    return {
        "result": one.result,
        "name": Path(one.result.path).name,
        "folder": str(Path(one.result.path).parent),
        "film": data_uri(one.film, "image/jpeg"),
        "findings": [
            {
                "finding": finding,
                "alert": finding.positive and weight(finding.name) > 0,
                "heat": data_uri(cv2.imencode(".png", heat_layer(finding, 64))[1].tobytes(), "image/png"),
                "boxes": drawn_boxes(finding),
            }
            for finding in assessed
        ],
    }


def _slug(text: str) -> str:
    return re.sub(r"[^\w.]+", "_", text)[:28]
