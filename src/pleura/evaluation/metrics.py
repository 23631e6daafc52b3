"""Classification figures for each class and as means. docs/evaluating.md defines them."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from pleura.evaluation.bootstrap import Bootstrap, Draws, Estimate, defined_mean, estimate, ratio
from pleura.inference.decisions import activate

CALIBRATION_BINS = 10
OUTCOMES = ("tp", "fp", "tn", "fn")
METRICS = {
    "auroc": "AUROC",
    "average_precision": "Average precision",
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "precision": "Precision",
    "npv": "NPV",
    "f1": "F1",
    "mcc": "MCC",
    "accuracy": "Accuracy",
    "calibration_error": "Calibration error",
}


@dataclass(frozen=True)
class Scores:
    """A model's answers beside the truth. The arrays are (images, classes)."""

    classes: list[str]
    reliable: list[bool]
    labels: NDArray[np.float32]
    probabilities: NDArray[np.float64]
    positive: NDArray[np.bool_]
    exclusive: bool = False
    calibrated: bool = True
    """False where `probabilities` holds scores of another kind, which only rank the images."""
    decided: bool = True
    """False where there is no threshold, so that `positive` means nothing."""

    @property
    def metrics(self) -> list[str]:
        """Those of METRICS that such scores can have."""
        ranking, decisions, calibration = list(METRICS)[:2], list(METRICS)[2:-1], list(METRICS)[-1:]
        return ranking + decisions * self.decided + calibration * self.calibrated

    def take(self, rows: NDArray[Any]) -> Self:
        return replace(
            self,
            labels=self.labels[rows],
            probabilities=self.probabilities[rows],
            positive=self.positive[rows],
        )


def class_metrics(scores: Scores, bootstrap: Bootstrap) -> dict[str, Any]:
    """Each class's counts and figures, their mean, and their mean over the assessed classes."""
    classes: dict[str, Any] = {}
    judged, assessed = [], []
    for index, name in enumerate(scores.classes):
        draws = class_draws(scores, index, bootstrap)
        labels = scores.labels[:, index]
        draws["calibration_error"] = (
            _calibration_error(labels, scores.probabilities[:, index], bootstrap)
            if scores.calibrated
            else np.full_like(draws["auroc"], np.nan)
        )
        classes[name] = {
            "reliable": scores.reliable[index],
            "positives": int((labels == 1).sum()),
            "negatives": int((labels == 0).sum()),
            "confusion": {key: int(draws[key][0]) for key in OUTCOMES} if scores.decided else None,
            **{metric: estimate(draws[metric])._asdict() for metric in METRICS},
        }
        if not np.isnan(draws["auroc"][0]):  # a class with one outcome only would flatter the means
            judged.append(draws)
            assessed += [draws] * scores.reliable[index]
    return {"classes": classes, "mean": _means(judged), "mean_assessed": _means(assessed)}


def class_draws(scores: Scores, index: int, bootstrap: Bootstrap) -> dict[str, Draws]:
    """One class's counts, and the figures of its ranking and its decisions."""
    labels = scores.labels[:, index]
    outcomes = bootstrap.sums(~np.isnan(labels), 2 * (labels == 1) + scores.positive[:, index], 4)
    tn, fp, fn, tp = outcomes if scores.decided else outcomes * np.nan
    ranking = ranking_metrics(labels, scores.probabilities[:, index], bootstrap)
    return {"tp": tp, "fp": fp, "tn": tn, "fn": fn, **ranking, **decision_metrics(tp, fp, tn, fn)}


def ranking_metrics(labels: NDArray[Any], scores: NDArray[Any], bootstrap: Bootstrap) -> dict[str, Draws]:
    """AUROC and average precision. The rows are sorted once, for all draws."""
    rows = np.concatenate([np.flatnonzero(labels == 1), np.flatnonzero(labels == 0)])
    _, rank, tied = np.unique(-scores[rows], return_inverse=True, return_counts=True)
    if bootstrap.is_small:
        positives, negatives, lost, precisions = _ranked_sums(labels[rows] == 1, rank, bootstrap.take(rows))
    else:
        from pleura.evaluation.kernels import ranked_sums

        rows = rows[np.argsort(2 * rank + (labels[rows] == 0))]
        starts, patients = np.append(0, tied.cumsum()), bootstrap.patient_of_row[rows]
        positives, negatives, lost, precisions = ranked_sums(
            starts, patients, labels[rows] == 1, bootstrap.times_drawn
        )
    pairs = positives.astype(np.float64) * negatives
    return {"auroc": ratio(pairs - lost, pairs), "average_precision": ratio(precisions, positives)}


def _ranked_sums(positive: NDArray[Any], rank: NDArray[Any], bootstrap: Bootstrap) -> tuple[Any, ...]:
    """What the kernel of this name gives, from arrays with a row for each score that a positive has."""
    steps = np.unique(rank[positive])
    step, count = np.searchsorted(steps, rank), len(steps) + 1
    new, tied = (bootstrap.sums(one, step, count) for one in (positive, ~positive & np.isin(rank, steps)))
    true, false = new.cumsum(axis=0), bootstrap.sums(~positive, step, count).cumsum(axis=0)
    lost, precisions = new * (false - tied / 2), new * true / np.maximum(true + false, 1)
    return true[-1], false[-1], lost.sum(axis=0), precisions.sum(axis=0)


def mean_auroc(labels: NDArray[Any], scores: NDArray[Any]) -> float:
    """Over the classes that have both outcomes, without an interval."""
    once = Bootstrap(np.zeros(len(labels)), resamples=0)
    aurocs = [ranking_metrics(*columns, once)["auroc"] for columns in zip(labels.T, scores.T, strict=True)]
    return float(defined_mean(aurocs)[0])


def running_figures(labels: NDArray[Any], logits: NDArray[Any], *, exclusive: bool) -> dict[str, float]:
    """For training curves: means over classes, before calibration, and 0 where a figure is undefined."""
    probabilities = activate(logits, exclusive)
    called = probabilities == probabilities.max(axis=1, keepdims=True) if exclusive else probabilities > 0.5
    outcomes = ((1, True), (0, True), (0, False), (1, False))
    tp, fp, tn, fn = (((labels == truth) & (called == call)).sum(axis=0) for truth, call in outcomes)
    each, occurs = decision_metrics(*np.array([tp, fp, tn, fn], float)), tp + fn > 0
    figures: dict[str, Any] = {
        "auroc": mean_auroc(labels, probabilities),
        "precision": ratio(np.nansum(each["precision"][occurs]), occurs.sum()),
        "recall": ratio(np.nansum(each["sensitivity"]), occurs.sum()),
        "accuracy": ratio(tp.sum(), (tp + fn).sum()) if exclusive else defined_mean(list(each["accuracy"])),
    }
    return {name: float(np.nan_to_num(value)) for name, value in figures.items()}


def decision_metrics(tp: Draws, fp: Draws, tn: Draws, fn: Draws) -> dict[str, Draws]:
    margins = np.sqrt((tp + fp) * (tp + fn) * (tn + fp) * (tn + fn))
    return {
        "sensitivity": ratio(tp, tp + fn),
        "specificity": ratio(tn, tn + fp),
        "precision": ratio(tp, tp + fp),
        "npv": ratio(tn, tn + fn),
        "f1": ratio(2 * tp, 2 * tp + fp + fn),
        "mcc": (tp * tn - fp * fn) / np.maximum(margins, 1),  # 0 for a constant answer, by convention
        "accuracy": ratio(tp + tn, tp + fp + tn + fn),
    }


def one_label_metrics(scores: Scores, bootstrap: Bootstrap) -> dict[str, Any]:
    """For one class an image: accuracy, loss, and the confusion matrix, whose last column is for no call."""
    draws, true = one_label_draws(scores, bootstrap), scores.labels == 1
    confusion = draws.pop("confusion")[..., 0].astype(int).tolist()
    given = np.where(true, scores.probabilities, 1)
    surprise = -np.log(np.where(given > 0, given, np.finfo(float).eps)).sum(axis=1)  # a table rounds to 0
    loss = ratio(bootstrap.sums(surprise)[0], bootstrap.sums(true.any(axis=1))[0])
    draws["loss"] = loss if scores.calibrated else loss * np.nan
    return {**{name: estimate(values)._asdict() for name, values in draws.items()}, "confusion": confusion}


def one_label_draws(scores: Scores, bootstrap: Bootstrap) -> dict[str, Draws]:
    count = len(scores.classes)
    truth = (scores.labels == 1).argmax(axis=1)
    called = np.where(scores.positive.any(axis=1), scores.positive.argmax(axis=1), count)
    cells = bootstrap.sums(
        (scores.labels == 1).any(axis=1), truth * (count + 1) + called, count * (count + 1)
    )
    confusion = cells.reshape(count, count + 1, -1)
    right, totals = confusion[range(count), range(count)], confusion.sum(axis=1)
    return {
        "accuracy": ratio(right.sum(axis=0), totals.sum(axis=0)),
        "balanced_accuracy": defined_mean(list(ratio(right, totals))),
        "confusion": confusion,
    }


def _calibration_error(labels: NDArray[Any], probabilities: NDArray[Any], bootstrap: Bootstrap) -> Draws:
    bins = np.minimum((np.nan_to_num(probabilities) * CALIBRATION_BINS).astype(int), CALIBRATION_BINS - 1)
    gaps = bootstrap.sums(np.nan_to_num(probabilities - labels), bins, CALIBRATION_BINS)
    return ratio(np.abs(gaps).sum(axis=0), bootstrap.sums(~np.isnan(labels))[0])


def _means(classes: list[dict[str, Draws]]) -> dict[str, Any]:
    def mean(metric: str) -> Estimate:
        if not classes:
            return Estimate(None, None, None)
        return estimate(defined_mean([draws[metric] for draws in classes]))

    return {"classes": len(classes), **{metric: mean(metric)._asdict() for metric in METRICS}}
