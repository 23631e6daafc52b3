"""Classification figures for each class and as means. docs/evaluating.md defines them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pleura.evaluation.bootstrap import Bootstrap, Draws, Estimate, defined_mean, estimate, ratio

CALIBRATION_BINS = 10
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


def class_metrics(scores: Scores, bootstrap: Bootstrap) -> dict[str, Any]:
    """Each class's counts and figures, their mean, and their mean over the assessed classes."""
    classes: dict[str, Any] = {}
    judged, assessed = [], []
    for index, name in enumerate(scores.classes):
        labels, probabilities = scores.labels[:, index], scores.probabilities[:, index]
        outcomes = 2 * (labels == 1) + scores.positive[:, index]
        tn, fp, fn, tp = bootstrap.sums(~np.isnan(labels), outcomes, 4)
        draws = {
            **ranking_metrics(labels, probabilities, bootstrap),
            **decision_metrics(tp, fp, tn, fn),
            "calibration_error": _calibration_error(labels, probabilities, bootstrap),
        }
        classes[name] = {
            "reliable": scores.reliable[index],
            "positives": int(tp[0] + fn[0]),
            "negatives": int(tn[0] + fp[0]),
            "confusion": {"tp": int(tp[0]), "fp": int(fp[0]), "tn": int(tn[0]), "fn": int(fn[0])},
            **{metric: estimate(draws[metric])._asdict() for metric in METRICS},
        }
        if not np.isnan(draws["auroc"][0]):  # a class with one outcome only would flatter the means
            judged.append(draws)
            assessed += [draws] * scores.reliable[index]
    return {"classes": classes, "mean": _means(judged), "mean_assessed": _means(assessed)}


def ranking_metrics(labels: NDArray[Any], scores: NDArray[Any], bootstrap: Bootstrap) -> dict[str, Draws]:
    """AUROC and average precision. Only the positives' scores matter, so negatives are binned around them."""
    cuts = np.unique(-scores[labels == 1])  # best first
    passed = np.searchsorted(cuts, -scores, "left")
    tied = np.searchsorted(cuts, -scores, "right") > passed
    positives = bootstrap.sums(labels == 1, passed, len(cuts))
    negatives = bootstrap.sums(labels == 0, 2 * passed + tied, 2 * len(cuts) + 1)
    true_calls, false_calls = positives.cumsum(axis=0), negatives.cumsum(axis=0)[1::2]
    all_positives, all_negatives = positives.sum(axis=0), negatives.sum(axis=0)
    beaten = all_negatives - false_calls + negatives[1::2] / 2
    precisions = true_calls / np.maximum(true_calls + false_calls, 1)
    return {
        "auroc": ratio((positives * beaten).sum(axis=0), all_positives * all_negatives),
        "average_precision": ratio((positives * precisions).sum(axis=0), all_positives),
    }


def mean_auroc(labels: NDArray[Any], scores: NDArray[Any]) -> float:
    """Over the classes that have both outcomes, without an interval."""
    once = Bootstrap(np.zeros(len(labels)), resamples=0)
    aurocs = [ranking_metrics(*columns, once)["auroc"] for columns in zip(labels.T, scores.T, strict=True)]
    return float(defined_mean(aurocs)[0])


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
    """For one class an image: accuracy, and the confusion matrix, whose last column is for no call."""
    count = len(scores.classes)
    truth = (scores.labels == 1).argmax(axis=1)
    called = np.where(scores.positive.any(axis=1), scores.positive.argmax(axis=1), count)
    cells = bootstrap.sums(
        (scores.labels == 1).any(axis=1), truth * (count + 1) + called, count * (count + 1)
    )
    confusion = cells.reshape(count, count + 1, -1)
    right, totals = confusion[range(count), range(count)], confusion.sum(axis=1)
    return {
        "accuracy": estimate(ratio(right.sum(axis=0), totals.sum(axis=0)))._asdict(),
        "balanced_accuracy": estimate(defined_mean(list(ratio(right, totals))))._asdict(),
        "confusion": confusion[..., 0].astype(int).tolist(),
    }


def _calibration_error(labels: NDArray[Any], probabilities: NDArray[Any], bootstrap: Bootstrap) -> Draws:
    bins = np.minimum((probabilities * CALIBRATION_BINS).astype(int), CALIBRATION_BINS - 1)
    gaps = bootstrap.sums(np.nan_to_num(probabilities - labels), bins, CALIBRATION_BINS)
    return ratio(np.abs(gaps).sum(axis=0), bootstrap.sums(~np.isnan(labels))[0])


def _means(classes: list[dict[str, Draws]]) -> dict[str, Any]:
    def mean(metric: str) -> Estimate:
        if not classes:
            return Estimate(None, None, None)
        return estimate(defined_mean([draws[metric] for draws in classes]))

    return {"classes": len(classes), **{metric: mean(metric)._asdict() for metric in METRICS}}
