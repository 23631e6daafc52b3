import numpy as np
import pytest
from scipy.stats import norm
from sklearn.metrics import roc_auc_score

from pleura.studies.delong import delong


def sample(random, count, classes=1, advantage=0.5):
    labels = (random.random((count, classes)) < 0.35).astype(float)
    first = labels + random.normal(size=labels.shape)
    second = first - advantage * labels + random.normal(0, 0.6, labels.shape)
    return labels, first.round(1), second.round(1)  # with ties


def test_it_equals_the_textbook_form_on_independent_images():
    labels, *scores = sample(np.random.default_rng(0), 90)
    wins = np.array([(np.sign(one[labels == 1][:, None] - one[labels == 0]) + 1) / 2 for one in scores])
    covariance = np.cov(wins.mean(axis=2)) / wins.shape[1] + np.cov(wins.mean(axis=1)) / wins.shape[2]
    contrast = np.array([1, -1])
    z = contrast @ [roc_auc_score(labels, one) for one in scores] / np.sqrt(contrast @ covariance @ contrast)
    assert delong(labels, *scores, np.arange(90)) == pytest.approx(2 * norm.sf(abs(z)), rel=1e-9)


def test_a_patients_repeated_image_and_unlabelled_images_add_no_certainty():
    labels, first, second = arrays = sample(np.random.default_rng(1), 60)
    once, rows = delong(*arrays, np.arange(60)), np.arange(60).repeat(4)
    assert delong(*(one[rows] for one in arrays), rows) == pytest.approx(once)
    assert delong(*(one[rows] for one in arrays), np.arange(240)) < once / 5
    masked = np.vstack([labels, labels * np.nan]), np.vstack([first, second]), np.vstack([second, first])
    assert delong(*masked, np.arange(120)) == pytest.approx(once)


def test_over_several_classes_it_agrees_with_a_jackknife_of_patients():
    random = np.random.default_rng(2)
    groups = np.arange(120).repeat(random.integers(1, 4, 120))
    labels, *scores = sample(random, len(groups), classes=3, advantage=0.1)
    scores[1] += random.normal(size=(120, 1))[groups] * (labels - 0.5)  # a patient's images err alike

    def difference(rows):
        def auroc(truth, one):
            return np.sign(one[truth == 1][:, None] - one[truth == 0]).mean() / 2

        return np.subtract(*(np.mean(list(map(auroc, labels[rows].T, one[rows].T))) for one in scores))

    spread = np.std([difference(groups != left_out) for left_out in range(120)]) * np.sqrt(119)
    z = norm.isf(delong(labels, *scores, groups) / 2)
    assert z == pytest.approx(abs(difference(groups >= 0)) / spread, rel=0.03)


def test_equal_models_do_not_differ_and_one_ill_patient_decides_nothing():
    labels, first, second = sample(np.random.default_rng(3), 30)
    assert delong(labels, first, first, np.arange(30)) == 1
    assert delong(labels, first, second, np.where(labels[:, 0], -1, np.arange(30))) is None
