import numpy as np
import pytest
from sklearn.linear_model import Ridge
from sklearn.metrics import balanced_accuracy_score
from sklearn.preprocessing import StandardScaler

from pleura.errors import PleuraError
from pleura.radiomics.fitness import CHARGE, RIDGE, Fitness, _folds
from pleura.radiomics.optimisers import METHODS, minimise
from pleura.radiomics.selection import select

OPTIMUM = np.array([1.3, -2.1, 3.2, 0.7, -3.6])  # off the centre, to which whales are drawn
PLANTED = [3, 17, 29, 44]


def sphere(points):
    return ((points - OPTIMUM) ** 2).sum(axis=1)


def ackley(points):
    waves = np.cos(2 * np.pi * (points - OPTIMUM)).mean(axis=1)
    return 20 + np.e - 20 * np.exp(-0.2 * np.sqrt(sphere(points) / 5)) - np.exp(waves)


def planted(rows=600):
    random = np.random.default_rng(0)
    features = random.normal(size=(rows, 60))
    signal = features[:, PLANTED]
    return features * 10.0 ** random.integers(-3, 6, 60) + 5, signal, np.arange(rows) // 3


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("function", [sphere, ackley])
def test_the_minimum_of_a_known_function_is_found(method, function):
    found = [minimise(function, [-5] * 5, [5] * 5, method, evaluations=6000, seed=seed) for seed in range(5)]
    assert np.median([np.abs(each.point - OPTIMUM).max() for each in found]) < 0.05


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("evaluations", [1, 31, 2500])
def test_the_budget_the_box_and_the_seed_hold(method, evaluations):
    asked = []

    def function(points):
        asked.extend(points.copy())
        return sphere(points)

    def run(function, seed):
        return minimise(function, [-1] * 5, [2] * 5, method, evaluations=evaluations, seed=seed)

    found = run(function, 1)
    assert len(asked) == evaluations
    assert -1 <= np.min(asked) <= np.max(asked) <= 2
    assert np.array_equal(found.convergence, np.minimum.accumulate(sphere(np.array(asked))))
    assert sphere(found.point[None]) == found.convergence[-1]
    assert np.array_equal(run(sphere, 1).convergence, found.convergence)
    assert not np.array_equal(run(sphere, 2).convergence, found.convergence)


def test_fitness_is_scikit_learns_cross_validated_error():
    features, signal, groups = planted()
    labels = (signal.sum(axis=1, keepdims=True) > 1).astype(float)
    subset, folds, predicted = [1, 3, 17, 50], _folds(labels, groups, 0), np.zeros(600)
    for fold in range(5):
        rows, known = features[folds != fold][:, subset], labels[folds != fold, 0]
        weights = np.where(known, 0.5 / known.sum(), 0.5 / (1 - known).sum())
        scaler = StandardScaler().fit(rows, sample_weight=weights)
        ridge = Ridge(RIDGE).fit(scaler.transform(rows), 2 * known - 1, weights)
        predicted[folds == fold] = ridge.predict(scaler.transform(features[folds == fold][:, subset])) > 0
    expected = 1 - balanced_accuracy_score(labels, predicted) + 4 * CHARGE
    assert Fitness(features, labels, groups, 0)(np.isin(range(60), subset)[None]) == pytest.approx([expected])


def test_a_patients_rows_are_never_on_both_sides():
    random = np.random.default_rng(0)
    features, labels = random.normal(size=(40, 60)).repeat(8, 0), (np.arange(320)[:, None] // 8 % 2) * 1.0
    errors = [
        Fitness(features, labels, groups, 0)(np.ones((1, 60)))[0] - 60 * CHARGE
        for groups in (np.arange(320), np.arange(320) // 8)
    ]
    assert errors[0] < 0.01
    assert errors[1] > 0.3


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("kind", ["two classes", "four classes", "many labels"])
def test_planted_features_are_chosen(method, kind):
    features, signal, groups = planted()
    labels = {
        "two classes": np.eye(2)[(signal.sum(axis=1) > 1).astype(int)],
        "four classes": np.eye(4)[signal.argmax(axis=1)],
        "many labels": np.c_[signal[:, :2].sum(axis=1) > 0, signal[:, 2:].sum(axis=1) > 1, np.zeros(600)],
    }[kind]
    if kind == "many labels":
        labels[::3, 0] = np.nan
    features[:, 0], features[:, 1] = 7, features[:, 2]  # a constant and a copy
    selection = select(features, labels, groups, method, evaluations=4000, seed=0)
    assert set(PLANTED) <= set(selection.chosen)
    assert len(selection.chosen) <= (20 if method == "bfo" else 8)
    assert len(selection.convergence) == 4000


def test_none_keeps_every_feature():
    selection = select(np.eye(4), np.eye(4), range(4), "none")
    assert (selection.chosen.tolist(), len(selection.convergence)) == ([0, 1, 2, 3], 0)


def test_one_feature_and_two_patients_will_do():
    assert select(np.c_[0:4], np.c_[[0, 1, 0, 1]], list("aabb"), evaluations=1).chosen.tolist() == [0]


@pytest.mark.parametrize(
    ("labels", "groups", "method", "cause"),
    [
        ([0, 1, 0, 1], "aaaa", "wbfo", "two patients"),
        ([1, 1, 1, 1], "abcd", "wbfo", "with and without"),
        ([0, 1, 2, 1], "abcd", "wbfo", "1, 0 or NaN"),
        ([0, 1, 0, 1], "abcd", "pso", "no selector"),
    ],
)
def test_bad_input_is_refused(labels, groups, method, cause):
    with pytest.raises(PleuraError, match=cause):
        select(np.eye(4), np.c_[labels], list(groups), method)


@pytest.mark.parametrize("kind", [str, object])
def test_labels_may_be_class_names(kind):
    features, signal, groups = planted()
    names = np.where(signal[:, 0] > 0, "malignant", "benign").astype(kind)
    assert PLANTED[0] in (chosen := select(features, names, groups, evaluations=1500).chosen)
    assert len(chosen) < 10
    with pytest.raises(PleuraError, match="a class name for every row"):
        select(features, [None, *names[1:]], groups)
