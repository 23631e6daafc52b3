"""Fits a model's box rules on readers' boxes, once on all of them and once without each fold of patients."""

from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np

from pleura.datasets.cache import Films
from pleura.datasets.manifest import Rows, evenly
from pleura.engine import workers
from pleura.errors import PleuraError
from pleura.evaluation.focus import MOST_IMAGES, UNFITTED
from pleura.evaluation.localisation import Boxes, overlaps, stray_boxes, true_boxes
from pleura.imaging.canvas import Canvas
from pleura.inference.box_rules import PART, BoxRule, BoxRules, Rules
from pleura.inference.heatmaps import HeatMap, Sizing
from pleura.inference.model import Model
from pleura.inference.model_file import ModelFile
from pleura.parallel import thread_map
from pleura.progress import track

FOLDS = 5
FEWEST_PATIENTS = 15  # with a box of the finding
SHAPES = [BoxRule(*pair) for pair in product((0, 0.03, 0.06, 0.1), (0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9))]
TRUSTS = (1, 0.5, 0.25)
GOOD_ENOUGH = 0.6  # a higher IoU counts for no more
LIMIT = "Its boxes follow rules"


class Marked(NamedTuple):
    """One finding that a reader boxed on one image."""

    finding: str
    patient: int
    truth: Boxes
    tops: Boxes
    """The top box under each of the shapes."""


def with_box_rules(model: Model, films: Films, groups: Rows) -> ModelFile | None:
    """Its file with rules for the findings that have enough boxes, if there are any."""
    manifest, file, focus = films.manifest, model.file, model.box_rules.grids
    if stray_boxes(films):
        raise PleuraError(
            f"Boxes of {manifest.name} lie outside their images: they were drawn at another size."
        )
    rows = np.flatnonzero([bool(manifest.boxes.get(path)) for path in manifest.paths])
    rows = rows[evenly(len(rows), MOST_IMAGES)]

    def mark(numbered: tuple[int, Canvas]) -> list[Marked]:
        row, canvas = numbered
        path = manifest.paths[row]
        heatmaps = model.reading(path, canvas, model.verdict(path, canvas).pose).heatmaps
        return [
            Marked(
                name, groups[row], truth, np.array([_top(one(heatmap, focus.get(name))) for one in SHAPES])
            )
            for name, heatmap in zip(file.classes, heatmaps, strict=True)
            if len(truth := true_boxes(films, row, name))
        ]

    found = thread_map(mark, zip(rows.tolist(), films.canvases(rows), strict=True), workers())
    cases = [case for own in track(found, "Fitting box rules", len(rows)) for case in own]
    patients = {name: {case.patient for case in cases if case.finding == name} for name in file.classes}
    if not (names := [name for name in file.classes if len(patients[name]) >= FEWEST_PATIENTS]):
        return None
    cases = [case for case in cases if case.finding in names]
    fold = {patient: at % FOLDS for at, patient in enumerate(sorted({case.patient for case in cases}))}
    fold_of = {
        fingerprint: fold[group]
        for group, *keys in zip(groups, manifest.patients, films.digests, strict=True)
        if group in fold
        for fingerprint in file.fingerprints(keys)
    }
    # Earlier fits are dropped, as their folds would no longer be known.
    plain = dict.fromkeys(focus, UNFITTED)
    folds = [plain | _rules([case for case in cases if fold[case.patient] != at]) for at in range(FOLDS)]
    rules = BoxRules(plain | _rules(cases), model.box_rules.focus, folds, fold_of)
    limit = (
        f"{LIMIT} for {', '.join(names)} (a smoothing, a level and a size each) that were fitted on "
        f"{len(cases):,} boxed findings of {len(fold):,} patients of {manifest.name}. Box figures on those "
        f"patients are cross-fitted: each is measured by rules fitted without their fold, one of {FOLDS}."
    )
    limits = [*(one for one in file.card["limits"] if not one.startswith(LIMIT)), limit]
    parts = file.parts | {PART: rules.to_bytes()}
    return replace(file, parts=parts, card=file.card | {"limits": limits})


def _top(heatmap: HeatMap) -> Boxes:
    """As shares of the image's sides. The whole image, where the map is flat."""
    [box, *_] = [*heatmap.boxes(), (0, 0, heatmap.width, heatmap.height)]
    return np.divide(box[:4], [heatmap.width, heatmap.height] * 2)


def _rules(cases: list[Marked]) -> Rules:
    findings = dict.fromkeys(case.finding for case in cases)
    return {name: _best([case for case in cases if case.finding == name]) for name in findings}


def _best(cases: list[Marked]) -> BoxRule:
    """Of the shapes and trusts, each with the size that makes the median box as large as the readers'."""
    tops = np.stack([case.tops for case in cases], axis=1)  # (shapes, cases, 4)
    true_sides = np.log([case.truth[:, 2:].mean(axis=0) for case in cases])
    rules: list[BoxRule] = []
    boxes = []
    for (shape, top), trust in product(zip(SHAPES, tops, strict=True), TRUSTS):
        sizing = Sizing(trust, *np.exp(np.median(true_sides - trust * np.log(top[:, 2:]), axis=0)).tolist())
        rules.append(replace(shape, sizing=sizing))
        boxes.append(sizing.resized(top))
    ious = [overlaps(own, case.truth)["iou"] for own, case in zip(np.stack(boxes, 1), cases, strict=True)]
    # The root weighs a near miss up, so that a hit at a low threshold counts too.
    return rules[int(np.sqrt(np.minimum(ious, GOOD_ENOUGH)).mean(axis=0).argmax())]
