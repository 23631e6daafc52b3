"""The folder that `predict --out` writes: overlays, tables, and a report with the most urgent first."""

import heapq
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

from pleura.imaging.canvas import resize
from pleura.imaging.image import Image, Volume
from pleura.inference.results import Result
from pleura.reports.folders import REPORT, file_name
from pleura.reports.nodule_pictures import nodule_sheet
from pleura.reports.nodules import HEADINGS, nodules, outlines_on, seeks_nodules
from pleura.reports.overlays import OVERLAY_SIDE, film_picture, overlay
from pleura.reports.page import jpeg, write_page
from pleura.reports.sections import Pictures, film_pictures, scan_pictures, section
from pleura.reports.tables import NODULE_COLUMNS, csv_writer, jsonl_writer, nodule_rows, open_text, write_csv
from pleura.reports.urgency import urgency
from pleura.storage import replacing

PICTURED = 100  # the report shows this many inputs, and lists the rest
OUTLINED_SIDE = 512  # a small crop is enlarged towards this, or its outline would hide the lesion

Cards = Mapping[str, dict[str, Any]]
"""By the name of their model."""


class Link(NamedTuple):
    name: str
    probability: float
    file: str


@dataclass(frozen=True)
class Drawn:
    result: Result
    pictures: Pictures | None = None
    """None for an input that was not scored, or that cannot be among the most urgent."""
    overlays: tuple[Link, ...] = ()
    """One for each positive finding or nodule."""
    files: tuple[str, ...] = ()
    """All its overlays."""


class Line(NamedTuple):
    """The little that is kept of every input, so that memory stays flat."""

    urgency: float
    earliness: int
    path: str
    overlays: tuple[Link, ...]


class Shortlist:
    """Tells which inputs may yet be pictured. Results are added in order, and any thread may ask."""

    def __init__(self) -> None:
        self._highest: list[float] = []
        self._to_beat = -1.0

    def wants(self, result: Result) -> bool:
        return result.status == "ok" and urgency(result) > self._to_beat

    def add(self, result: Result) -> None:
        if self.wants(result):
            keep = heapq.heappush if len(self._highest) < PICTURED else heapq.heappushpop
            keep(self._highest, urgency(result))
            if len(self._highest) == PICTURED:
                self._to_beat = self._highest[0]


def draw(
    overlays: Path, number: int, result: Result, image: Image | Volume | None, *, pictured: bool = True
) -> Drawn:
    """Write a picture of each nodule, or else of each finding that has boxes."""
    if image is None or result.status != "ok":
        return Drawn(result)

    def save(index: int, name: str, picture: Any) -> str:
        path = overlays / file_name(number, result, index, name, ".jpg")
        with replacing(path) as unfinished:
            unfinished.write_bytes(jpeg(picture))
        return path.name

    if isinstance(image, Volume) and seeks_nodules(result):
        sheets = [(nodule, nodule_sheet(image, nodule)) for nodule in nodules(result)]
        saved = [(nodule, save(nodule.number, "nodule", sheet)) for nodule, sheet in sheets]
        links = (Link(nodule.name, nodule.box.score, file) for nodule, file in saved if nodule.positive)
        pictures = scan_pictures(image, sheets) if pictured else None
        return Drawn(result, pictures, tuple(links), tuple(file for _, file in saved))

    boxed = [(index, finding) for index, finding in enumerate(result.findings, 1) if finding.boxes]
    if isinstance(image, Image) and (boxed or pictured):  # resized once, for all its pictures
        film = film_picture(image, OVERLAY_SIDE)
        zoom = max(OUTLINED_SIDE // max(film.shape), 1) if result.outlines else 1
        image = Image(resize(film, zoom * film.shape[1], zoom * film.shape[0]))
    film_at, files = cache(partial(film_picture, image, OVERLAY_SIDE)), {}
    for index, finding in boxed:
        picture = overlay(film_at(finding.slice), finding, outlines_on(result, finding.slice))
        files[finding.name] = save(index, finding.name, picture)
    links = (Link(found.name, found.probability, files.get(found.name, "")) for found in result.positives)
    return Drawn(result, film_pictures(result, image) if pictured else None, tuple(links), (*files.values(),))


def write_predictions(folder: Path, drawn: Iterable[Drawn], cards: Cards) -> Iterator[Result]:
    """Pass each result on as it comes. After the last, `cards` is read, and the tables and report appear."""
    lines: list[Line] = []
    pictured: list[tuple[Line, Result, Pictures]] = []
    unread: list[Result] = []
    nodule_table: list[tuple[Any, ...]] = []
    answered: dict[str, bool] = {}  # by each model: whether it searches whole scans
    with (
        replacing(folder / "results.jsonl", durable=True) as jsonl_path,
        replacing(folder / "results.csv", durable=True) as csv_path,
        open_text(jsonl_path) as jsonl_file,
        open_text(csv_path) as csv_file,
    ):
        writers = jsonl_writer(jsonl_file), csv_writer(csv_file)
        for number, one in enumerate(drawn):
            result = one.result
            for write in writers:
                write(result)
            if result.status == "ok":
                answered[result.model] = seeks_nodules(result)
                nodule_table += nodule_rows(result)
                lines.append(Line(urgency(result), -number, result.path, one.overlays))
            else:
                unread.append(result)
            if one.pictures:
                keep = heapq.heappush if len(pictured) < PICTURED else heapq.heappushpop
                keep(pictured, (lines[-1], result, one.pictures))
            yield result
    if nodule_table:
        write_csv(folder / "nodules.csv", NODULE_COLUMNS, nodule_table)
    write_page(
        folder / REPORT,
        "predictions.html",
        cards={name: cards[name] for name in answered},
        searches_scans=answered,
        films=[section(result, pictures) for _, result, pictures in sorted(pictured, reverse=True)],
        rest=sorted(lines, reverse=True)[PICTURED:],
        scored=len(lines),
        flagged=sum(line.urgency > 0 for line in lines),
        unread=unread,
        nodule_headings=HEADINGS,
    )
