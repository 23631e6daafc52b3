"""`pleura predict --out`."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from pleura.engine import workers
from pleura.imaging.reader import Source
from pleura.inference.loading import load
from pleura.inference.model import Boxes, Inputs, Model, expand
from pleura.inference.results import Result
from pleura.parallel import thread_map
from pleura.reports.predictions import Drawn, draw, prepare_overlays, write_predictions
from pleura.storage import new_folder


def report(
    model: Model | str | os.PathLike[str],
    inputs: Inputs,
    *,
    out: str | os.PathLike[str],
    boxes: Boxes = "positive",
    force: bool = False,
) -> list[Result]:
    """Predict, and write overlays, result tables and report.html to the folder `out`."""
    model = model if isinstance(model, Model) else load(model)
    return list(stream_report(model, list(expand(inputs)), new_folder(out), boxes, force))


def stream_report(
    model: Model, sources: Iterable[Source], folder: Path, boxes: Boxes, force: bool
) -> Iterator[Result]:
    def work(numbered: tuple[int, Source]) -> Drawn:
        number, source = numbered
        return draw(folder, number, *model.examine(source, boxes, force))

    prepare_overlays(folder)
    drawn = thread_map(work, enumerate(sources, 1), workers())
    return write_predictions(folder, drawn, model.name, model.card)
