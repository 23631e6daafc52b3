from types import SimpleNamespace

import numpy as np
import pytest
from scipy.special import expit, softmax

from pleura.inference.decisions import Calibration
from pleura.training.calibration import calibrate
from pleura.training.shipping import Shipped, agreement


def test_distorted_logits_get_their_true_probabilities_back():
    random = np.random.default_rng(0)
    truth = random.normal(-2, 1.5, (8000, 2))
    labels = (random.random(truth.shape) < expit(truth)).astype(np.float32)
    labels[:2000, 1] = np.nan
    logits = truth * [3, 2] + [4, -1]
    fitted = calibrate(logits, labels, np.arange(8000), exclusive=False)
    assert np.abs(fitted.decide(logits).probabilities - expit(truth)).mean() < 0.01
    assert fitted.thresholds == pytest.approx(np.nanmean(labels, axis=0), abs=1e-3)
    assert fitted.reliable == [True, True]


def test_one_label_probabilities_are_calibrated_too():
    random = np.random.default_rng(0)
    truth = random.normal([1, 0, -1], 1.5, (6000, 3))
    labels = random.multinomial(1, softmax(truth, axis=1)).astype(np.float32)
    logits = truth * 4 + [0, 3, 5]
    fitted = calibrate(logits, labels, np.arange(6000), exclusive=True)
    assert np.abs(fitted.decide(logits).probabilities - softmax(truth, axis=1)).mean() < 0.01


def test_chance_backwards_absent_and_few_patient_findings_are_unreliable():
    random, rows = np.random.default_rng(1), np.arange(400)
    labels = np.column_stack([rows < 80, rows < 80, rows < 80, rows < 0, rows < 16]).astype(np.float32)
    logits = labels * [2, 0, -2, 0, 9] + random.normal(size=labels.shape)
    fitted = calibrate(logits, labels, rows // 4, exclusive=False)
    assert fitted.reliable == [True, False, False, False, False]
    assert min(fitted.slopes) > 0
    assert np.isfinite(fitted.offsets).all()


def test_a_precision_that_moves_probabilities_or_ranks_is_not_used():
    reference = np.linspace(-0.01, 0.01, 100)[:, None]
    films = SimpleNamespace(manifest=SimpleNamespace(labels=(reference > 0).astype(np.float32)))
    plain = Calibration(False, [1.0], [0.0], [0.5], [True])
    candidates = {
        "f32": reference,
        "close": reference + 0.02,
        "shifted": reference + 0.09,
        "reordered": -reference,
    }
    checks = {name: agreement(logits, reference, films, plain) for name, logits in candidates.items()}
    assert Shipped(b"", plain, checks).precisions == ["close"]
