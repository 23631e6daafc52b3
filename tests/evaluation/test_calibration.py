from types import SimpleNamespace

import numpy as np
import pytest
import torch
from scipy.special import expit, softmax
from sklearn.metrics import f1_score

from pleura.evaluation.calibration import calibrate
from pleura.inference.decisions import Calibration
from pleura.training.export import to_bfloat16
from pleura.training.shipping import Shipped, agreement


def test_distorted_logits_get_their_true_probabilities_back():
    random = np.random.default_rng(0)
    truth = random.normal(-2, 1.5, (8000, 2))
    labels = (random.random(truth.shape) < expit(truth)).astype(np.float32)
    labels[:2000, 1] = np.nan
    logits = truth * [3, 2] + [4, -1]
    fitted = calibrate(logits, labels, np.arange(8000), exclusive=False, threshold="youden")
    assert np.abs(fitted.decide(logits).probabilities - expit(truth)).mean() < 0.01
    assert fitted.thresholds == pytest.approx(np.nanmean(labels, axis=0), abs=1e-3)
    assert fitted.reliable == [True, True]


def test_the_default_threshold_is_where_f1_peaks():
    random = np.random.default_rng(0)
    logits = random.normal(-3, 1.5, (20_000, 1))
    labels = (random.random(logits.shape) < expit(logits)).astype(np.float32)
    fitted = calibrate(logits, labels, np.arange(20_000) // 20, exclusive=False, threshold="f1")
    best = max(f1_score(labels, expit(logits) >= cut) for cut in np.linspace(0.05, 0.6, 23))
    assert f1_score(labels, fitted.decide(logits).positive) == pytest.approx(best, abs=0.01)


def test_rounding_kernels_keeps_each_filters_sum():
    kernel = torch.randn(64, 32, 3, 3, generator=torch.Generator().manual_seed(0))
    carried, plain = (rounded.float() - kernel for rounded in (to_bfloat16(kernel), kernel.bfloat16()))
    assert carried.abs().max() < 0.04
    assert carried.sum((1, 2, 3)).abs().mean() < plain.sum((1, 2, 3)).abs().mean() / 10


def test_one_label_probabilities_are_calibrated_too():
    random = np.random.default_rng(0)
    truth = random.normal([1, 0, -1], 1.5, (6000, 3))
    labels = random.multinomial(1, softmax(truth, axis=1)).astype(np.float32)
    logits = truth * 4 + [0, 3, 5]
    fitted = calibrate(logits, labels, np.arange(6000), exclusive=True, threshold="f1")
    assert np.abs(fitted.decide(logits).probabilities - softmax(truth, axis=1)).mean() < 0.01


def test_chance_backwards_absent_and_few_patient_findings_are_unreliable():
    random, rows = np.random.default_rng(1), np.arange(400)
    labels = np.column_stack([rows < 80, rows < 80, rows < 80, rows < 0, rows < 8]).astype(np.float32)
    logits = labels * [2, 0, -2, 0, 9] + random.normal(size=labels.shape)
    fitted = calibrate(logits, labels, rows // 4, exclusive=False, threshold="youden")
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
    checks = {name: agreement(logits, reference, films, plain, 0.02) for name, logits in candidates.items()}
    assert Shipped(b"", plain, checks).precisions == ["close"]
