"""How often predicted boxes meet the readers' boxes, beside a fixed box that ignores the image."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pleura.classes import class_key
from pleura.datasets.cache import Films
from pleura.evaluation.bootstrap import Bootstrap, Draws, defined_mean, estimate, ratio

Boxes = NDArray[np.float64]  # rows of x, y, width, height, as shares of the image's sides
THRESHOLDS = {"iou": np.arange(1, 8) / 10, "iobb": np.arange(1, 10) / 10}
FOLDS = 10


@dataclass(frozen=True)
class Case:
    """One finding that a reader boxed on one image."""

    finding: str
    patient: int
    truth: Boxes
    predicted: Boxes
    """Best first."""


def true_boxes(films: Films, row: int, finding: str) -> Boxes:
    marked = films.manifest.boxes.get(films.manifest.paths[row], [])
    own = [box[1:] for box in marked if class_key(box.finding) == class_key(finding)]
    return np.asarray(np.reshape(own, (-1, 4)) / np.tile(films.sizes[row], 2))


def stray_boxes(films: Films) -> int:
    """How many have their centre outside their image. One shows that all were drawn at another size."""
    return sum(
        not (0 <= box.x + box.width / 2 <= width and 0 <= box.y + box.height / 2 <= height)
        for path, (width, height) in zip(films.manifest.paths, films.sizes, strict=True)
        for box in films.manifest.boxes.get(path, [])
    )


def overlaps(predicted: Boxes, truth: Boxes) -> dict[str, NDArray[np.float64]]:
    """Each predicted box's best IoU with a true box, and its best overlap as a share of its own area."""
    ours, theirs = predicted[:, None], truth[None]
    start = np.maximum(ours[..., :2], theirs[..., :2])
    end = np.minimum(ours[..., :2] + ours[..., 2:], theirs[..., :2] + theirs[..., 2:])
    shared = np.maximum(end - start, 0).prod(axis=-1)
    our_area, their_area = ours[..., 2:].prod(axis=-1), theirs[..., 2:].prod(axis=-1)
    return {
        "iou": (shared / (our_area + their_area - shared)).max(axis=1),
        "iobb": (shared / our_area).max(axis=1),
    }


def box_metrics(cases: list[Case]) -> dict[str, Any]:
    """By measure and threshold: each finding's figures and their mean."""
    findings, finding_of_case = np.unique([case.finding for case in cases], return_inverse=True)
    bootstrap = Bootstrap(np.array([case.patient for case in cases]))
    totals = bootstrap.sums(1, finding_of_case, len(findings))
    model = [overlaps(case.predicted, case.truth) for case in cases]
    fixed = [overlaps(box, case.truth) for box, case in zip(_fixed_boxes(cases), cases, strict=True)]

    def summary(values: list[Any]) -> dict[str, Any]:
        rates: Draws = ratio(bootstrap.sums(values, finding_of_case, len(findings)), totals)
        each = {str(name): estimate(rate)._asdict() for name, rate in zip(findings, rates, strict=True)}
        return {"mean": estimate(defined_mean(list(rates)))._asdict(), "findings": each}

    def figures(measure: str, threshold: float) -> dict[str, Any]:
        hits = [found[measure] >= threshold for found in model]
        return {
            "top_box": summary([hit[:1].any() for hit in hits]),
            "any_box": summary([hit.any() for hit in hits]),
            "false_boxes": summary([(~hit).sum() for hit in hits]),
            "fixed_box": summary([(found[measure] >= threshold).any() for found in fixed]),
        }

    return {
        "cases": dict(zip(findings.tolist(), totals[:, 0].astype(int).tolist(), strict=True)),
        **{
            measure: {f"{threshold:.1f}": figures(measure, threshold) for threshold in thresholds}
            for measure, thresholds in THRESHOLDS.items()
        },
    }


def _fixed_boxes(cases: list[Case]) -> list[Boxes]:
    """For each case, the true box of other patients that overlaps most with the rest of theirs.

    A mean box would fall between the lungs and make too easy a baseline.
    """
    folds = np.unique([case.patient for case in cases], return_inverse=True)[1] % FOLDS
    keys = [(case.finding, int(fold)) for case, fold in zip(cases, folds, strict=True)]
    typical = {}
    for finding, fold in set(keys):
        others = [c.truth for c, key in zip(cases, keys, strict=True) if key[0] == finding and key[1] != fold]
        boxes = np.concatenate(others) if others else np.array([[0.0, 0.0, 1.0, 1.0]])
        candidates = boxes[:: len(boxes) // 200 + 1]
        typical[finding, fold] = max(candidates, key=lambda box: overlaps(boxes, box[None])["iou"].sum())[
            None
        ]
    return [typical[key] for key in keys]
