"""Probabilities, thresholds and reliability, fitted on validation patients."""

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize

from pleura.datasets.checks.shortcuts import chance_spread
from pleura.datasets.manifest import Rows
from pleura.evaluation.bootstrap import Bootstrap, estimate
from pleura.evaluation.metrics import ranking_metrics
from pleura.inference.decisions import Calibration, Floats, activate

FEWEST_PATIENTS = 3  # with a finding, and without it
SLOPE_SPREAD = 0.5  # how far a class's log slope is expected to lie from the common one


def calibrate(
    logits: Floats, labels: NDArray[np.float32], patients: Rows, *, exclusive: bool, threshold: str
) -> Calibration:
    slopes, offsets, _ = _fit_scaling(logits, labels, exclusive)
    probabilities = activate(logits * slopes + offsets, exclusive)
    # Calibrated probabilities give both operating points without the noise of searching among a few
    # positives. Sensitivity + specificity peaks at the class's prevalence.
    thresholds = ((labels == 1).sum(axis=0) + 0.5) / ((~np.isnan(labels)).sum(axis=0) + 1)
    if threshold == "f1" and not exclusive:
        thresholds = np.maximum(thresholds, _best_expected_f1(probabilities) / 2)  # F1 peaks at half its peak
    bootstrap = Bootstrap(patients)

    def beats_chance(truth: NDArray[np.float32], scores: Floats) -> bool:
        ill, well = (len(set(patients[truth == outcome])) for outcome in (1, 0))
        if min(ill, well) < FEWEST_PATIENTS:
            return False
        auroc, low, _ = estimate(ranking_metrics(truth, scores, bootstrap)["auroc"])
        # Resampling a few patients gives too narrow an interval, so the rank test must agree.
        by_luck = 1.96 * chance_spread(ill, well)
        return bool(auroc and low and min(low, auroc - by_luck) > 0.5)

    reliable = [beats_chance(*columns) for columns in zip(labels.T, probabilities.T, strict=True)]
    return Calibration(exclusive, slopes.tolist(), offsets.tolist(), thresholds.tolist(), reliable)


def calibrated_loss(logits: Floats, labels: NDArray[np.float32], *, exclusive: bool) -> float:
    """The cross-entropy an image that is left after calibration.

    It picks epochs better than the raw loss, which punishes an overconfidence that calibration removes, and
    than the mean AUROC, which rare and unlearnable classes fill with noise.
    """
    return _fit_scaling(logits, labels, exclusive)[2] / len(labels)


def _best_expected_f1(probabilities: Floats) -> Floats:
    """For each class, over every number of top-ranked images that could be called positive."""
    found = -np.sort(-probabilities, axis=0).cumsum(axis=0)
    called = np.arange(1, len(found) + 1)[:, None]
    return np.asarray((2 * found / (called + found[-1])).max(axis=0))


def _fit_scaling(
    logits: Floats, labels: NDArray[np.float32], exclusive: bool
) -> tuple[Floats, Floats, float]:
    """Platt scaling, with positive slopes that are drawn towards each other; a softmax has only one."""
    classes = logits.shape[1]
    positive = labels == 1
    # Platt's soft targets keep the fit finite where validation is classed without a fault.
    if exclusive:
        known = positive.any(axis=1, keepdims=True)
        doubt = 1 / (positive @ positive.sum(axis=0) + 2)[:, None]
        targets = np.where(positive, 1 - doubt, doubt / (classes - 1))
    else:
        known = ~np.isnan(labels)
        targets = np.where(positive, 1 - 1 / (positive.sum(axis=0) + 2), 1 / ((labels == 0).sum(axis=0) + 2))
    centres = logits.mean(axis=0)
    centred = logits - centres

    def loss_and_gradient(parameters: Floats) -> tuple[float, Floats]:
        common, own, offsets = np.split(parameters, [1, 1 + classes])
        scaled = centred * np.exp(common + own)
        shifted = scaled + offsets
        errors = (activate(shifted, exclusive) - targets) * known
        against = (
            np.logaddexp.reduce(shifted, axis=1, keepdims=True) if exclusive else np.logaddexp(0, shifted)
        )
        loss = (against * known).sum() - (targets * shifted * known).sum() + own @ own / (2 * SLOPE_SPREAD**2)
        by_slope = (errors * scaled).sum(axis=0)
        return loss, np.concatenate([[by_slope.sum()], by_slope + own / SLOPE_SPREAD**2, errors.sum(axis=0)])

    reach = 0 if exclusive else 2
    bounds = [(-3, 5), *[(-reach, reach)] * classes, *[(-30, 30)] * classes]
    fitted = minimize(loss_and_gradient, np.zeros(len(bounds)), jac=True, bounds=bounds, method="L-BFGS-B")
    common, own, offsets = np.split(fitted.x, [1, 1 + classes])
    slopes = np.exp(common + own)
    return slopes, offsets - slopes * centres, float(fitted.fun)
