"""Runs a model over labelled films, as `predict` would, and measures it."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from pleura.datasets.cache import Films
from pleura.datasets.manifest import Manifest, Rows, class_key, is_normal
from pleura.engine import workers
from pleura.errors import PleuraError
from pleura.evaluation.bootstrap import Bootstrap
from pleura.evaluation.localisation import Case, box_metrics
from pleura.evaluation.metrics import Scores, class_metrics, one_label_metrics
from pleura.imaging.canvas import Canvas
from pleura.inference.model import Model
from pleura.parallel import thread_map
from pleura.progress import track


@dataclass(frozen=True)
class Evaluation:
    metrics: dict[str, Any] = field(repr=False)
    """What metrics.json holds. See docs/evaluating.md."""
    scores: Scores = field(repr=False)
    manifest: Manifest = field(repr=False)
    """The rows of `scores`."""


def shared_classes(model: Model, manifest: Manifest) -> dict[int, int]:
    """For each of the model's classes that the data labels, its index there."""
    columns = {class_key(name): column for column, name in enumerate(manifest.classes)}
    keys = map(class_key, model.classes)
    shared = {index: columns[key] for index, key in enumerate(keys) if key in columns}
    if not shared:
        raise PleuraError(
            f"The model's classes ({', '.join(model.classes)}) are none of the data's "
            f"({', '.join(manifest.classes)}). Map the names with --rename OLD=NEW."
        )
    return shared


def measure(
    model: Model, films: Films, groups: Rows, *, split: str, left_out: dict[str, int] | None = None
) -> Evaluation:
    """`groups` gives each film's patient, or its group of linked films, for the intervals."""
    manifest = films.manifest
    shared = shared_classes(model, manifest)

    def score(numbered: tuple[int, Canvas]) -> tuple[list[float], list[bool], bool, list[Case]]:
        row, canvas = numbered
        verdict = model.guard.check(canvas)
        every = model.findings(model.reading(manifest.paths[row], canvas, verdict.pose), boxes=None)
        findings = [every[index] for index in shared]
        cases, size = [], np.tile(films.sizes[row], 2)
        marked = manifest.boxes.get(manifest.paths[row], [])
        for finding in findings:
            if truth := [box[1:] for box in marked if class_key(box.finding) == class_key(finding.name)]:
                predicted = np.reshape([box[:4] for box in finding.heatmap.boxes()], (-1, 4))
                cases.append(Case(finding.name, groups[row], truth / size, predicted / size))
        return [f.probability for f in findings], [f.positive for f in findings], bool(verdict.refusal), cases

    scored = track(thread_map(score, enumerate(films.canvases()), workers()), f"Scoring {split}", len(films))
    probabilities, positive, refused, boxed = zip(*scored, strict=True)
    scores = Scores(
        classes=[model.classes[index] for index in shared],
        reliable=[model.file.calibration.reliable[index] for index in shared],
        labels=manifest.labels[:, list(shared.values())],
        probabilities=np.array(probabilities),
        positive=np.array(positive),
    )
    bootstrap = Bootstrap(groups)
    metrics = {
        "model": model.name,
        "precision": model.precision,
        "data": manifest.name,
        "split": split,
        "images": len(films),
        "patients": len(set(groups)),
        "patient_ids": manifest.has_patient_ids,
        "left_out": left_out or {"images": 0, "patients": 0},
        "skipped": [skipped._asdict() for skipped in manifest.skipped],
        "would_be_refused": manifest.paths[list(refused)].tolist(),
        "unmatched_classes": [
            name
            for at, name in enumerate(manifest.classes)
            if at not in shared.values() and not is_normal(name)
        ],
        **class_metrics(scores, bootstrap),
    }
    if manifest.exclusive and model.file.calibration.exclusive and any(scores.reliable):
        metrics["one_label"] = one_label_metrics(scores, bootstrap)
    cases = [case for cases in boxed for case in cases]
    centres = [box[:2] + box[2:] / 2 for case in cases for box in case.truth]
    # One box outside its image shows that all were drawn at another size.
    if outside := sum(bool((abs(centre - 0.5) > 0.5).any()) for centre in centres):
        metrics["boxes_outside"] = outside
    elif cases:
        metrics["boxes"] = box_metrics(cases)
    return Evaluation(metrics, scores, manifest)
