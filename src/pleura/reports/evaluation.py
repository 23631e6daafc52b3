"""The files that `train` and `evaluate --out` write about a model's figures."""

import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from pleura.evaluation.metrics import METRICS
from pleura.evaluation.scoring import Evaluation
from pleura.reports.mistakes import mistake_gallery
from pleura.reports.page import data_uri, write_page
from pleura.reports.plots import evaluation_plots
from pleura.reports.tables import write_csv
from pleura.storage import write_json
from pleura.wording import population

FILES = ("plots", "predictions.csv", "report.html", "metrics.json")  # the last shows that all are there
WRITING, MOVING = ".evaluation-writing", ".evaluation-moving"
ROWS_AT_ONCE = 4096
EMPTY = np.array(None)


def write_evaluation(
    folder: Path,
    evaluation: Evaluation,
    card: dict[str, Any],
    *,
    training: bool = False,
    gallery: bool = True,
) -> None:
    """All of FILES or none, in place of any that are there. Scores from a table have an empty card."""
    clear_unfinished(folder)
    try:
        (folder / WRITING / "plots").mkdir(parents=True)
        _write(folder / WRITING, evaluation, card, training=training, gallery=gallery)
        for name in reversed(FILES):
            _remove(folder / name)
        (folder / WRITING).rename(folder / MOVING)
        for name in FILES:
            (folder / MOVING / name).rename(folder / name)
    finally:
        clear_unfinished(folder)


def clear_unfinished(folder: Path) -> None:
    """Remove what an evaluation left that died while it wrote. No other may be writing there."""
    if (folder / MOVING / FILES[-1]).exists():
        for name in FILES:
            if not (folder / MOVING / name).exists():
                _remove(folder / name)
        (folder / MOVING / FILES[-1]).unlink()
    _remove(folder / MOVING)
    _remove(folder / WRITING)


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def _write(
    folder: Path, evaluation: Evaluation, card: dict[str, Any], *, training: bool, gallery: bool
) -> None:
    write_json(folder / "metrics.json", evaluation.metrics)
    _write_predictions(folder / "predictions.csv", evaluation)
    plots = evaluation_plots(evaluation, card if training else None)
    if "selection" in card and gallery:
        from pleura.reports.lesions import lesion_plots

        plots |= lesion_plots(card, evaluation)
    for name, svg in plots.items():
        (folder / "plots" / f"{name}.svg").write_bytes(svg)
    write_page(
        folder / "report.html",
        "evaluation.html",
        metrics=evaluation.metrics,
        population=population(evaluation.metrics),
        metric_names={key: METRICS[key] for key in evaluation.scores.metrics},
        card=card,
        plots={name: data_uri(svg, "image/svg+xml") for name, svg in plots.items()},
        mistakes=mistake_gallery(evaluation) if gallery else {},
    )


def _write_predictions(path: Path, evaluation: Evaluation) -> None:
    manifest, whole = evaluation.manifest, evaluation.scores
    kinds = ["label", "probability" if whole.calibrated else "score", *["positive"] * whole.decided]

    def rows() -> Iterator[list[Any]]:
        for first in range(0, len(manifest), ROWS_AT_ONCE):
            some = np.arange(first, min(first + ROWS_AT_ONCE, len(manifest)))
            scores = whole.take(some)
            blank = np.isnan(scores.probabilities)
            given = scores.probabilities if "table" in evaluation.metrics else scores.probabilities.round(6)
            columns = [
                np.where(np.isnan(scores.labels), EMPTY, (scores.labels == 1).astype(int)),
                np.where(blank, EMPTY, given),
                np.where(blank, EMPTY, scores.positive.astype(int)),
            ]
            cells = np.stack(columns[: len(kinds)], axis=2).reshape(len(some), -1)
            yield from np.column_stack([manifest.paths[some], manifest.patients[some], cells]).tolist()

    write_csv(
        path, ["path", "patient", *(f"{name} {kind}" for name in whole.classes for kind in kinds)], rows()
    )
