import numpy as np
import pytest

from pleura.inference.decisions import Calibration


def calibration(exclusive, thresholds, reliable=None):
    count = len(thresholds)
    return Calibration(exclusive, [1.0] * count, [0.0] * count, thresholds, reliable or [True] * count)


def test_an_unreliable_finding_is_never_positive():
    decided = calibration(False, [0.3, 0.3, 0.6], [True, False, True]).decide([0.0, 9.0, 0.0])
    assert decided.probabilities == pytest.approx([0.5, 0.99988, 0.5], abs=1e-5)
    assert decided.positive.tolist() == [True, False, False]


def test_one_label_models_call_one_class_and_only_it_passes_its_threshold():
    decided = calibration(True, [0.7, 0.2, 0.1]).decide(np.random.default_rng(0).normal(0, 3, (500, 3)))
    assert decided.probabilities.sum(axis=1) == pytest.approx(1)
    assert (decided.positive.sum(axis=1) == 1).all()
    assert (decided.positive == (decided.probabilities >= decided.thresholds)).all()


def test_two_classes_keep_fixed_thresholds_even_at_the_extremes():
    decided = calibration(True, [0.9, 0.1]).decide([[0.0, -1], [0, -3], [500, -500]])
    assert decided.thresholds == pytest.approx(np.tile([0.9, 0.1], (3, 1)))
    assert decided.positive[:, 1].tolist() == [True, False, False]
