"""A model's figures beside those of other methods on the same patients, over all and in each subgroup."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np

from pleura.classes import class_key, is_negative
from pleura.datasets.manifest import Rows, Strings
from pleura.evaluation.bootstrap import Bootstrap, Draws, defined_mean, estimate
from pleura.evaluation.metrics import Scores, class_draws, class_metrics, one_label_draws, one_label_metrics

MOST_SUBGROUPS = 30  # of one kind; the largest are taken


def summarise(
    scores: Scores, groups: Rows, rivals: Mapping[str, Scores], bootstrap: Bootstrap | None = None
) -> dict[str, Any]:
    bootstrap = bootstrap or Bootstrap(groups)
    figures: dict[str, Any] = {
        "images": len(groups),
        "patients": len(np.unique(groups)),
        **class_metrics(scores, bootstrap),
    }
    for own, labels in zip(figures["classes"].values(), scores.labels.T, strict=True):
        own["patients"] = len(np.unique(groups[labels == 1]))
    if scores.exclusive and any(scores.reliable):
        figures["one_label"] = one_label_metrics(scores, bootstrap)
    if rivals:
        figures["comparison"] = _compare(scores, rivals, bootstrap)
    return figures


def subgroups(
    scores: Scores,
    groups: Rows,
    rivals: Mapping[str, Scores],
    kinds: Mapping[str, Strings],
    bootstrap: Bootstrap | None = None,
) -> dict[str, dict[str, Any]]:
    """The same for each value of each kind, such as each source, where the rows differ in it."""
    whole = bootstrap or Bootstrap(groups)

    def figures(rows: Rows) -> dict[str, Any]:
        theirs = {name: one.take(rows) for name, one in rivals.items()}
        return summarise(scores.take(rows), groups[rows], theirs, whole.take(rows))

    found = {}
    for kind, column in kinds.items():
        if len(largest := Counter(column).most_common(MOST_SUBGROUPS)) > 1:
            values = sorted(value for value, _ in largest)
            found[kind] = {value or "unknown": figures(np.flatnonzero(column == value)) for value in values}
    return found


def _compare(scores: Scores, rivals: Mapping[str, Scores], bootstrap: Bootstrap) -> dict[str, Any]:
    """Every method meets the same resampled patients, so the model's lead has an interval of its own."""
    sought = _sought_class(scores)
    own = _headline(scores, sought, bootstrap)
    compared = {}
    for name, rival in rivals.items():
        theirs = _headline(rival, sought, bootstrap)
        compared[name] = _estimates(theirs) | {
            "lead": _estimates({key: own[key] - theirs[key] for key in own})
        }
    return {
        "model": _estimates(own),
        "rivals": compared,
        "sensitivity_of": None if sought is None else scores.classes[sought],
    }


def _sought_class(scores: Scores) -> int | None:
    """Of two exclusive classes, the disease: over both, sensitivity and specificity would be one figure."""
    if not scores.exclusive or len(scores.classes) != 2:
        return None
    first, second = (is_negative(name) or class_key(name) == "benign" for name in scores.classes)
    return int(first or not second)


def _headline(scores: Scores, sought: int | None, bootstrap: Bootstrap) -> dict[str, Draws]:
    each = [class_draws(scores, index, bootstrap) for index in range(len(scores.classes))]
    judged = (
        [draws for draws in each if not np.isnan(draws["auroc"][0])] if sought is None else [each[sought]]
    )
    undefined = np.full_like(each[0]["auroc"], np.nan)
    figures = {
        metric: defined_mean([draws[metric] for draws in judged] or [undefined])
        for metric in ("auroc", "sensitivity", "specificity", "accuracy")
    }
    if scores.exclusive:
        whole = one_label_draws(scores, bootstrap)
        figures |= {metric: whole[metric] for metric in ("accuracy", "balanced_accuracy")}
    # A method that assesses no class calls none: it is not always wrong.
    return {
        key: draws if key == "auroc" or any(scores.reliable) else undefined for key, draws in figures.items()
    }


def _estimates(draws: dict[str, Draws]) -> dict[str, Any]:
    return {metric: estimate(values)._asdict() for metric, values in draws.items()}
