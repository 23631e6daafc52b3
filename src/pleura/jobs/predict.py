"""`pleura predict --out`, and the same files for results that are already at hand."""

import os
import warnings
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from pleura.engine import workers
from pleura.imaging.reader import Source, read
from pleura.inference.loading import load
from pleura.inference.model import Boxes, Inputs, Model, expand
from pleura.inference.results import Result
from pleura.parallel import thread_map
from pleura.reports.folders import marked_folder
from pleura.reports.predictions import Cards, Drawn, draw, write_predictions
from pleura.storage import new_folder

Scored = Iterable[tuple[Source, Result]]
"""Each source is read again, but not scored again. It is shown under its result's `path`."""


def report(
    model: Model | str | os.PathLike[str] | None,
    inputs: Inputs,
    *,
    out: str | os.PathLike[str],
    boxes: Boxes = "positive",
    force: bool = False,
    dicom: bool = False,
) -> list[Result]:
    """Predict, and write overlays, result tables and report.html to the folder `out`.

    `dicom` adds a structured report and secondary captures for each DICOM input, and warns of other inputs.
    """
    model = model if isinstance(model, Model) else load(model)
    return list(stream_report(model, list(expand(inputs)), new_folder(out), boxes, force, dicom=dicom))


def stream_report(
    model: Model,
    sources: Iterable[Source],
    folder: Path,
    boxes: Boxes,
    force: bool,
    *,
    dicom: bool = False,
    tell: Callable[[str], object] = warnings.warn,
) -> Iterator[Result]:
    """Like `report`, one result at a time. At the end, it will `tell` which inputs got no DICOM objects."""
    overlays = marked_folder(folder / "overlays")
    objects = None
    if dicom:  # imported before the threads start: pydicom fails if two of them import it at once
        from pleura.reports.dicom import DicomFolder

        objects = DicomFolder(folder)
    cards: dict[str, dict[str, Any]] = {}

    def work(numbered: tuple[int, Source]) -> Drawn:
        number, source = numbered
        result, image = model.examine(source, boxes, force)
        if image is not None and result.status == "ok":
            cards[result.model] = model.answerer_of(result).card
            if objects:
                objects.add(number, source, result, image)
        return draw(overlays, number, result, image)

    yield from write_predictions(folder, thread_map(work, enumerate(sources, 1), workers()), cards)
    for omission in objects.omissions() if objects else ():
        tell(omission)


def write_report(scored: Scored, cards: Cards, folder: Path) -> None:
    """The report, tables and overlays. `cards` has the card of each model that answered."""
    overlays = marked_folder(new_folder(folder) / "overlays")
    drawn = (
        draw(overlays, number, result, read(source) if result.status == "ok" else None)
        for number, (source, result) in enumerate(scored, 1)
    )
    for _ in write_predictions(folder, drawn, cards):
        pass


def write_dicom(scored: Scored, folder: Path) -> list[str]:
    """The DICOM objects, in `folder/dicom`. Returns sentences on the scored inputs that got none."""
    from pleura.reports.dicom import DicomFolder

    objects = DicomFolder(folder)
    for number, (source, result) in enumerate(scored, 1):
        if result.status == "ok":
            objects.add(number, next(expand(source)), result, read(source))
    return objects.omissions()
