import numpy as np
import pytest
from sklearn import metrics as reference

from pleura.evaluation.bootstrap import Bootstrap, estimate
from pleura.evaluation.metrics import (
    Scores,
    class_draws,
    class_metrics,
    decision_metrics,
    one_label_metrics,
    ranking_metrics,
)
from pleura.reports.plots import _called


def random_scores(seed, images=300, classes=3):
    random = np.random.default_rng(seed)
    labels = (random.random((images, classes)) < 0.3).astype(np.float32)
    probabilities = np.round(0.25 * labels + 0.75 * random.random(labels.shape), 1 + seed)  # with ties
    labels[random.random(labels.shape) < 0.1] = np.nan
    return Scores(
        [f"c{n}" for n in range(classes)], [True] * classes, labels, probabilities, probabilities > 0.5
    )


@pytest.mark.parametrize("seed", range(3))
def test_the_kernels_for_large_data_give_the_draws_of_small_data(seed):
    scores, bootstrap = random_scores(seed), Bootstrap(np.arange(300) // 2)
    assert bootstrap.is_small
    small = class_draws(scores, 0, bootstrap)
    bootstrap.is_small = False
    for name, draws in class_draws(scores, 0, bootstrap).items():
        assert draws == pytest.approx(small[name]), name


@pytest.mark.parametrize("seed", range(3))
def test_the_plotted_curves_have_the_areas_of_scikit_learn(seed):
    scores = random_scores(seed)
    known = ~np.isnan(scores.labels[:, 0])
    truth, score = scores.labels[known, 0], scores.probabilities[known, 0]
    true, false = (np.append(0, counts) for counts in _called(truth, score))
    assert np.trapezoid(true / true[-1], false / false[-1]) == pytest.approx(
        reference.roc_auc_score(truth, score)
    )
    assert np.diff(true / true[-1]) @ (true[1:] / (true + false)[1:]) == pytest.approx(
        reference.average_precision_score(truth, score)
    )


@pytest.mark.parametrize("seed", range(3))
def test_figures_equal_those_of_scikit_learn(seed):
    scores = random_scores(seed)
    measured = class_metrics(scores, Bootstrap(np.arange(300) // 2))
    for index, figures in enumerate(measured["classes"].values()):
        known = ~np.isnan(scores.labels[:, index])
        truth, score, call = (a[known, index] for a in (scores.labels, scores.probabilities, scores.positive))
        expected = {
            "auroc": reference.roc_auc_score(truth, score),
            "average_precision": reference.average_precision_score(truth, score),
            "sensitivity": reference.recall_score(truth, call),
            "specificity": reference.recall_score(truth, call, pos_label=0),
            "precision": reference.precision_score(truth, call),
            "npv": reference.precision_score(truth, call, pos_label=0),
            "f1": reference.f1_score(truth, call),
            "mcc": reference.matthews_corrcoef(truth, call),
            "accuracy": reference.accuracy_score(truth, call),
        }
        assert {name: figures[name]["value"] for name in expected} == pytest.approx(expected)
        assert all(figures[name]["low"] < value < figures[name]["high"] for name, value in expected.items())
    aurocs = [figures["auroc"]["value"] for figures in measured["classes"].values()]
    assert measured["mean"]["auroc"]["value"] == pytest.approx(np.mean(aurocs))


def test_counts_of_deep_chests_table_9_give_its_figures():
    figures = decision_metrics(tp=np.array(251.0), fp=np.array(4.0), tn=np.array(764.0), fn=np.array(5.0))
    printed = {"sensitivity": 98.05, "precision": 98.43, "f1": 98.24}
    assert {name: round(100 * float(figures[name]), 2) for name in printed} == printed
    printed = {"specificity": 99.5, "npv": 99.3, "mcc": 97.7}
    assert {name: round(100 * float(figures[name]), 1) for name in printed} == printed


def test_each_resample_is_the_figure_of_its_patients():
    scores, patients = random_scores(0), np.arange(300) // 3
    labels, probabilities = np.nan_to_num(scores.labels[:, 0]), scores.probabilities[:, 0]
    bootstrap = Bootstrap(patients, resamples=5)
    draws = ranking_metrics(labels, probabilities, bootstrap)
    for draw, times in enumerate(bootstrap.times_drawn.T):
        rows = np.repeat(np.arange(300), times[patients].astype(int))
        assert times.sum() == 100
        assert draws["auroc"][draw] == pytest.approx(
            reference.roc_auc_score(labels[rows], probabilities[rows])
        )
        assert draws["average_precision"][draw] == pytest.approx(
            reference.average_precision_score(labels[rows], probabilities[rows])
        )


def test_repeating_a_patients_films_does_not_narrow_the_interval():
    scores = random_scores(1)

    def interval(rows):
        draws = ranking_metrics(scores.labels[rows, 0], scores.probabilities[rows, 0], Bootstrap(rows))
        return estimate(draws["auroc"])

    assert interval(np.arange(300).repeat(10)) == pytest.approx(interval(np.arange(300)))


def test_calibration_error_weighs_each_bins_gap():
    probabilities = np.array([[0.15]] * 6 + [[0.95]] * 4)
    labels = np.array([[1], [1], [1], [0], [0], [0], [1], [1], [1], [0]], np.float32)
    scores = Scores(["a"], [True], labels, probabilities, probabilities > 0.5)
    figures = class_metrics(scores, Bootstrap(np.arange(10)))["classes"]["a"]
    assert figures["calibration_error"]["value"] == pytest.approx(0.6 * 0.35 + 0.4 * 0.2)


def test_a_class_without_positives_is_undefined_and_out_of_the_means():
    scores = random_scores(0)
    scores.labels[:, 2] = 0
    measured = class_metrics(scores, Bootstrap(np.arange(300)))
    assert measured["classes"]["c2"]["auroc"] == {"value": None, "low": None, "high": None}
    assert measured["mean"]["classes"] == 2


def test_one_label_accuracy_counts_no_call_as_wrong():
    labels, calls = np.eye(2, dtype=np.float32)[[0, 0, 0, 1]], np.eye(3, dtype=bool)[[0, 1, 2, 1], :2]
    scores = Scores(["a", "b"], [True, True], labels, labels.astype(float), calls)
    measured = one_label_metrics(scores, Bootstrap(np.arange(4)))
    assert measured["confusion"] == [[1, 1, 1], [0, 1, 0]]
    assert measured["accuracy"]["value"] == 0.5
    assert measured["balanced_accuracy"]["value"] == pytest.approx(2 / 3)
