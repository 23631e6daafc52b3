"""The files that `train` and `evaluate --out` write about a model's figures."""

from pathlib import Path
from typing import Any

import numpy as np

from pleura.evaluation.metrics import METRICS
from pleura.evaluation.scoring import Evaluation
from pleura.reports.page import data_uri, write_page
from pleura.reports.plots import evaluation_plots
from pleura.reports.tables import write_csv
from pleura.storage import write_json
from pleura.wording import population


def write_evaluation(
    folder: Path, evaluation: Evaluation, card: dict[str, Any], *, training: bool = False
) -> None:
    write_json(folder / "metrics.json", evaluation.metrics)
    _write_predictions(folder / "predictions.csv", evaluation)
    plots = evaluation_plots(evaluation, card if training else None)
    if "selection" in card:
        from pleura.reports.lesions import lesion_plots

        plots |= lesion_plots(card, evaluation)
    (folder / "plots").mkdir()
    for name, svg in plots.items():
        (folder / "plots" / f"{name}.svg").write_bytes(svg)
    write_page(
        folder / "report.html",
        "evaluation.html",
        metrics=evaluation.metrics,
        population=population(evaluation.metrics),
        metric_names=METRICS,
        card=card,
        plots={name: data_uri(svg, "image/svg+xml") for name, svg in plots.items()},
    )


def _write_predictions(path: Path, evaluation: Evaluation) -> None:
    scores, manifest = evaluation.scores, evaluation.manifest
    labels = np.where(np.isnan(scores.labels), None, (scores.labels == 1).astype(int))
    columns = (labels, scores.probabilities.round(6), scores.positive.astype(int))
    cells = np.stack(columns, axis=2, dtype=object).reshape(len(manifest), -1)
    header = [f"{name} {what}" for name in scores.classes for what in ("label", "probability", "positive")]
    write_csv(
        path,
        ["path", "patient", *header],
        np.column_stack([manifest.paths, manifest.patients, cells]).tolist(),
    )
