"""How well a subset of features classifies rows that it was not fitted on.

The classifier is ridge regression on +1 and -1, one class against the rest, with both sides weighted alike.
Each fold's covariances are worked out once, so a subset costs only a small linear system.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pleura.errors import PleuraError
from pleura.preprocessing.compiling import kernel

Array = NDArray[Any]

FOLDS = 5
RIDGE = 0.05  # beside variances of 1
CHARGE = 0.002  # a feature, in balanced error


class Fitness:
    """Cross-validated balanced error, averaged over classes, plus CHARGE a feature. Lower is better."""

    def __init__(self, features: Array, labels: Array, groups: Array, seed: int):
        labels = labels[:, (labels == 1).any(axis=0) & (labels == 0).any(axis=0)]
        if labels.shape[1] == 2 and (labels.sum(axis=1) == 1).all():
            labels = labels[:, :1]  # the other is its mirror
        folds = _folds(labels, groups, seed)
        if not labels.size or not folds.any():
            raise PleuraError("Selection needs rows with and without a class, from at least two patients.")
        order = np.argsort(folds, kind="stable")
        features, labels, folds = features[order], labels[order], folds[order]
        features = (features - features.mean(axis=0)) / _spread(features)  # only so that float32 will do

        self.columns = np.ascontiguousarray(features.T, np.float32)
        self.ends = np.searchsorted(folds, np.arange(folds.max() + 2))
        self.weights = np.array([_signed_weights(column) for column in labels.T], np.float32)
        fits = [
            [_normal_equations(features[folds != fold], column[folds != fold]) for fold in np.unique(folds)]
            for column in labels.T
        ]
        self.covariances, self.targets, self.centres = (
            np.array([[fit[part] for fit in row] for row in fits], np.float32) for part in range(3)
        )

    def __call__(self, points: Array) -> Array:
        """For (subsets, features), in which a feature is in where its value is over a half."""
        parts = self.columns, self.ends, self.weights, self.covariances, self.targets, self.centres
        return np.asarray(_fitness(points > 0.5, *parts))


def _folds(labels: Array, groups: Array, seed: int) -> Array:
    """Whole groups, dealt out in turn after sorting by their classes, so that each fold gets its share."""
    names, group = np.unique(groups, return_inverse=True)
    has = np.zeros((len(names), labels.shape[1]), bool)
    np.logical_or.at(has, group, labels == 1)
    shuffled = np.random.default_rng(seed).permutation(len(names))
    order = np.lexsort((shuffled, *has.T[np.argsort(-has.sum(axis=0), kind="stable")]))
    return np.asarray(np.argsort(order)[group] % FOLDS)


def _spread(features: Array) -> Array:
    return np.where(np.ptp(features, axis=0) > 0, features.std(axis=0), 1)


def _signed_weights(labels: Array) -> Array:
    """Positives share +1/2 and negatives -1/2. A row with no label weighs nothing."""
    positive, negative = labels == 1, labels == 0
    return np.asarray(positive / max(2 * positive.sum(), 1) - negative / max(2 * negative.sum(), 1))


def _normal_equations(features: Array, labels: Array) -> tuple[Array, Array, Array]:
    signed = _signed_weights(labels)
    weights = np.abs(signed) / (np.abs(signed).sum() or 1)
    centre = weights @ features
    away = features - centre
    covariance = (away.T * weights) @ away
    covariance += np.diag(RIDGE * covariance.diagonal() + 1e-6)  # as if standardised on these rows alone
    return covariance, signed @ away, centre


@kernel(fastmath=True, error_model="numpy")
def _fitness(
    subsets: Array,
    columns: Array,
    ends: Array,
    weights: Array,
    covariances: Array,
    targets: Array,
    centres: Array,
) -> Array:
    fitness = np.ones(len(subsets))  # of an empty subset
    system = np.empty((len(columns) + 1, len(columns)), np.float32)
    scores = np.empty(columns.shape[1], np.float32)
    for index, subset in enumerate(subsets):
        chosen = np.flatnonzero(subset)
        if not len(chosen):
            continue
        error = 0.0
        for label in range(len(weights)):
            for fold in range(len(ends) - 1):
                slopes = _solve(covariances[label, fold], targets[label, fold], chosen, system)
                start, stop = ends[fold], ends[fold + 1]
                held = scores[start:stop]
                held[:] = 0
                for place, feature in enumerate(chosen):
                    column, slope, centre = (
                        columns[feature, start:stop],
                        slopes[place],
                        centres[label, fold, feature],
                    )
                    for row in range(len(held)):
                        held[row] += slope * (column[row] - centre)
            for row in range(len(scores)):
                error += abs(weights[label, row]) * ((scores[row] > 0) != (weights[label, row] > 0))
        fitness[index] = error / len(weights) + CHARGE * len(chosen)
    return fitness


@kernel(fastmath=True, error_model="numpy")
def _solve(covariance: Array, target: Array, chosen: Array, system: Array) -> Array:
    """By Cholesky's method, with the target as a last row. LAPACK's overhead outweighs systems this small."""
    size = len(chosen)
    for i in range(size + 1):
        given = covariance[chosen[i]] if i < size else target
        for j in range(min(i + 1, size)):
            rest = given[chosen[j]]
            for k in range(j):
                rest -= system[i, k] * system[j, k]
            system[i, j] = 1 / np.sqrt(max(rest, 1e-9)) if i == j else rest * system[j, j]
    slopes = system[size]
    for i in range(size - 1, -1, -1):
        slopes[i] *= system[i, i]
        for k in range(i):
            slopes[k] -= system[i, k] * slopes[i]
    return np.asarray(slopes)
