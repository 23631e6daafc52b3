"""Runs a model over labelled films, as `predict` would, and measures it."""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field
from importlib.metadata import version
from typing import Any, NamedTuple

import numpy as np

from pleura.classes import class_key, is_normal
from pleura.datasets.cache import Films
from pleura.datasets.checks.cues import origins
from pleura.datasets.identity import data_fingerprint
from pleura.datasets.manifest import Manifest, Rows, Strings
from pleura.engine import workers
from pleura.errors import PleuraError
from pleura.evaluation.ages import age_bands
from pleura.evaluation.bootstrap import Bootstrap
from pleura.evaluation.comparison import subgroups, summarise
from pleura.evaluation.localisation import Case, box_metrics, stray_boxes, true_boxes
from pleura.evaluation.metrics import Scores
from pleura.imaging.canvas import Canvas
from pleura.inference.model import Model, Reading
from pleura.inference.results import Finding, Outline
from pleura.parallel import thread_map
from pleura.progress import track

SUBGROUPS = ("modality", "source", "view", "sex", "age")
LIBRARIES = ("pleura", "numpy", "scipy", "openvino")


@dataclass(frozen=True)
class Evaluation:
    metrics: dict[str, Any] = field(repr=False)
    """What metrics.json holds. See docs/evaluating.md."""
    scores: Scores = field(repr=False)
    manifest: Manifest = field(repr=False)
    """The rows of `scores`."""
    outlines: list[list[Outline]] = field(repr=False)
    """Of each row, where the model segments."""
    groups: Rows = field(repr=False)
    """Each row's patient, or its group of linked films."""
    findings: Callable[[int], list[Finding]] | None = field(default=None, repr=False, compare=False)
    """Runs the model on a row again, for its heat maps. None where the scores came from a table."""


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


class _Scored(NamedTuple):
    probabilities: list[float]
    positive: list[bool]
    refused: bool
    cases: list[Case]
    outlines: list[Outline]


def measure(
    model: Model,
    films: Films,
    groups: Rows,
    *,
    split: str,
    left_out: dict[str, int] | None = None,
    rivals: Mapping[str, Scores] | None = None,
    by: Collection[str] = SUBGROUPS,
) -> Evaluation:
    """`groups` gives each film's patient, or its group of linked films, for the intervals.

    `by` names the kinds of subgroup to measure.
    """
    manifest = films.manifest
    shared = shared_classes(model, manifest)

    def examine(row: int, canvas: Canvas) -> tuple[list[Finding], Reading, bool]:
        verdict = model.verdict(manifest.paths[row], canvas)
        reading = model.reading(manifest.paths[row], canvas, verdict.pose)
        every = model.findings(reading, boxes=None)
        return [every[index] for index in shared], reading, bool(verdict.refusal)

    def boxed(row: int, reading: Reading) -> Iterator[Case]:
        keys = model.file.fingerprints([films.digests[row], manifest.patients[row]])
        for name, heatmap in zip(model.classes, reading.heatmaps, strict=True):
            if len(truth := true_boxes(films, row, name)):
                found = model.box_rules.apply(name, heatmap, keys).boxes()
                predicted = np.reshape([box[:4] for box in found], (-1, 4))
                yield Case(name, groups[row], truth, predicted / np.tile(films.sizes[row], 2))

    def score(numbered: tuple[int, Canvas]) -> _Scored:
        row, canvas = numbered
        findings, reading, refused = examine(row, canvas)
        cases = list(boxed(row, reading)) if manifest.paths[row] in manifest.boxes else []
        probabilities, positive = [f.probability for f in findings], [f.positive for f in findings]
        return _Scored(probabilities, positive, refused, cases, reading.outlines)

    scored = list(
        track(thread_map(score, enumerate(films.canvases()), workers()), f"Scoring {split}", len(films))
    )
    scores = Scores(
        classes=[model.classes[index] for index in shared],
        reliable=[model.file.calibration.reliable[index] for index in shared],
        labels=manifest.labels[:, list(shared.values())],
        probabilities=np.array([one.probabilities for one in scored]),
        positive=np.array([one.positive for one in scored]),
        exclusive=manifest.exclusive and model.file.calibration.exclusive,
    )
    metrics = {
        "model": model.name,
        "precision": model.precision,
        "fingerprint": data_fingerprint(films),
        "training_known": not model.card.get("unknown_patients"),
        "left_out": left_out or {"images": 0, "patients": 0},
        "would_be_refused": manifest.paths[[one.refused for one in scored]].tolist(),
        **figures_of(scores, manifest, groups, split, rivals or {}, manifest.details | origins(films), by),
        **_boxes(films, [case for one in scored for case in one.cases]),
    }
    outlines = [one.outlines for one in scored]
    if model.file.kind == "lesion" and "mask" in manifest.details:
        from pleura.evaluation.outlines import outline_metrics

        metrics["outlines"] = outline_metrics(manifest, outlines, groups)
    return Evaluation(
        metrics, scores, manifest, outlines, groups, lambda row: examine(row, *films.canvases([row]))[0]
    )


def figures_of(
    scores: Scores,
    manifest: Manifest,
    groups: Rows,
    split: str,
    rivals: Mapping[str, Scores],
    details: Mapping[str, Strings],
    by: Collection[str] = SUBGROUPS,
) -> dict[str, Any]:
    """The part of metrics.json that does not depend on where the scores came from."""
    scored, bootstrap = set(map(class_key, scores.classes)), Bootstrap(groups)
    kinds = {kind: details[kind] for kind in by if kind in details}
    if "age" in kinds:
        kinds["age"] = age_bands(kinds["age"])
    return {
        "versions": {name: version(name) for name in LIBRARIES},
        "data": manifest.name,
        "split": split,
        "patient_ids": manifest.has_patient_ids,
        "skipped": [skipped._asdict() for skipped in manifest.skipped],
        "unmatched_classes": [
            name for name in manifest.classes if class_key(name) not in scored and not is_normal(name)
        ],
        **summarise(scores, groups, rivals, bootstrap),
        "subgroups": subgroups(scores, groups, rivals, kinds, bootstrap),
    }


def _boxes(films: Films, cases: list[Case]) -> dict[str, Any]:
    if cases and (outside := stray_boxes(films)):
        return {"boxes_outside": outside}
    return {"boxes": box_metrics(cases)} if cases else {}
