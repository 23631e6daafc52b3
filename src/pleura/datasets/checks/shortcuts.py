"""How well the labels can be told without the lungs. A model has to beat these to have learnt anything."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pleura.datasets.cache import Films
from pleura.datasets.checks.cues import cues, one_hot, origins
from pleura.datasets.manifest import Manifest, Rows
from pleura.datasets.splits import leak_groups
from pleura.wording import LARGELY

Floats = NDArray[np.floating[Any]]

MOST_ROWS = 24_000
"""Larger data is sampled."""
FOLDS = 5
RIDGE = 2.0
CLEAR_AUROC = 0.6
CLEAR_STANDARD_ERRORS = 3.3
CLASSES_NAMED = 3


@dataclass(frozen=True)
class Shortcut:
    cue: str
    """source, modality, view, image size or the border."""
    auroc: float
    """The mean of `by_class`. Chance is 0.5."""
    by_class: dict[str, float]
    """The AUROC of each class that has both outcomes."""
    balanced_accuracy: float | None
    """For one-label data."""
    chance: float | None
    """The balanced accuracy of guessing."""
    above_chance: bool
    """The cue tells some class with an AUROC of 0.6 or more, and by more than luck."""
    summary: str


def shortcut_baselines(films: Films, fit: Rows, score: Rows, groups: Rows | None = None) -> list[Shortcut]:
    """A linear model for each cue, fitted on some rows and scored on others, the strongest first.

    Rows of one group count as one in telling a shortcut from luck. By default, groups are patients.
    """
    if not len(fit) or not len(score):
        return []
    score = _sample(score, MOST_ROWS * 2 // 3)
    rows = np.concatenate([_sample(fit, MOST_ROWS - len(score)), score])
    scored = np.arange(len(rows)) >= len(rows) - len(score)
    groups = leak_groups(films.manifest.patients) if groups is None else groups
    return _measure(films.take(rows), groups[rows], [scored])


def cross_validated_shortcuts(films: Films, groups: Rows) -> list[Shortcut]:
    """The same models on all rows, in folds that keep each group together."""
    rows = _sample(np.arange(len(films)), MOST_ROWS)
    _, firsts, group = np.unique(groups[rows], return_index=True, return_inverse=True)
    if len(firsts) < 2:
        return []
    # Dealt in the order of their labels, so that each fold gets its share of every class.
    luck = np.random.default_rng(0).random(len(firsts))
    fold = np.argsort(np.lexsort((luck, *(films.manifest.labels[rows[firsts]] == 1).T)))[group] % FOLDS
    return _measure(films.take(rows), group, [fold == each for each in np.unique(fold)])


def origin_baselines(fit: Films, score: Films) -> dict[str, Floats]:
    """Those models' scores for source and for modality, where they vary: (films of `score`, classes)."""
    found = {}
    for cue in ("source", "modality"):
        features = one_hot(np.concatenate([origins(films)[cue] for films in (fit, score)]))
        if features.shape[1] > 1:
            found[cue] = _predict(features[: len(fit)], fit.manifest.labels, features[len(fit) :])
    return found


def chance_spread(sick: int, well: int) -> float:
    """The standard deviation of a guesser's AUROC on this many patients (Mann-Whitney)."""
    return float(np.sqrt((sick + well + 1) / (12 * sick * well)))


def _sample(rows: Rows, most: int) -> Rows:
    return rows if len(rows) <= most else np.sort(np.random.default_rng(0).choice(rows, most, replace=False))


def _measure(films: Films, groups: Rows, folds: list[NDArray[np.bool_]]) -> list[Shortcut]:
    labels = films.manifest.labels
    found = []
    for cue, features in cues(films).items():
        scores = np.zeros(labels.shape)
        for fold in folds:
            scores[fold] = _predict(features[~fold], labels[~fold], features[fold])
        if shortcut := _judged(cue, films.manifest, scores, groups, folds):
            found.append(shortcut)
    return sorted(found, key=lambda shortcut: -shortcut.auroc)


def _predict(features: NDArray[Any], labels: Floats, new: NDArray[Any]) -> Floats:
    """Ridge regression: how many times likelier than usual each class is, less 1. NaN labels pull nowhere."""
    usual = (np.nansum(labels, 0) + 0.5) / (np.isfinite(labels).sum(0) + 1)
    centre = features.mean(0, float)
    centred = features - centre
    gram = centred.T @ centred + RIDGE * np.eye(len(centre))
    weights = np.linalg.solve(gram, centred.T @ np.nan_to_num(labels / usual - 1))
    return np.asarray((new - centre) @ weights).round(8)  # so that equal cues tie exactly


def _judged(
    cue: str, manifest: Manifest, scores: Floats, groups: Rows, folds: list[NDArray[np.bool_]]
) -> Shortcut | None:
    scored = np.any(folds, axis=0)
    by_class, clear = {}, []
    for name, labels, column in zip(manifest.classes, manifest.labels.T, scores.T, strict=True):
        # Scores of different folds are not on one scale, so pairs are compared within folds.
        wins, pairs = np.sum([_ranked(labels[fold], column[fold]) for fold in folds], axis=0)
        if pairs:
            by_class[name] = float(wins / pairs)
            sick, well = (len(set(groups[scored & (labels == outcome)])) for outcome in (1, 0))
            if by_class[name] >= max(CLEAR_AUROC, 0.5 + CLEAR_STANDARD_ERRORS * chance_spread(sick, well)):
                clear.append(name)
    if not by_class:
        return None

    auroc = float(np.mean(list(by_class.values())))
    figures = f"mean AUROC {auroc:.2f}, where chance is 0.50"
    balanced_accuracy = chance = None
    if manifest.exclusive:
        truth, called = manifest.labels[scored] == 1, scores[scored].argmax(1)
        recalls = [(called[rows] == index).mean() for index, rows in enumerate(truth.T) if rows.any()]
        balanced_accuracy, chance = float(np.mean(recalls)), 1 / len(recalls)
        figures += f"; balanced accuracy {balanced_accuracy:.0%} against {chance:.0%}"
    summary = f"{cue.capitalize()} alone is not clearly better than guessing ({figures})."
    if auroc >= LARGELY:
        summary = f"{cue.capitalize()} alone may give away the labels ({figures}); too few patients to tell."
    if clear:
        clear.sort(key=lambda name: -by_class[name])
        named = ", ".join(f"{name} {by_class[name]:.2f}" for name in clear[:CLASSES_NAMED])
        verb = "largely gives away" if auroc >= LARGELY else "partly gives away"
        summary = f"{cue.capitalize()} alone {verb} the labels ({figures}), above all {named}."
    return Shortcut(cue, auroc, by_class, balanced_accuracy, chance, bool(clear), summary)


def _ranked(labels: Floats, scores: Floats) -> tuple[float, int]:
    """Of the pairs of a positive and a negative: how many are in the right order, and how many there are."""
    negatives, positives = np.sort(scores[labels == 0]), scores[labels == 1]
    below = negatives.searchsorted(positives, "left") + negatives.searchsorted(positives, "right")
    return float(below.sum() / 2), len(negatives) * len(positives)
