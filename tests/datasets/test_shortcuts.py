import numpy as np
import pytest
from made_scans import films_of, saved
from sklearn.metrics import roc_auc_score

from pleura.datasets.checks.shortcuts import cross_validated_shortcuts, shortcut_baselines

COUNT = 240
FIT, SCORE = np.arange(160), np.arange(160, COUNT)
SICK = np.arange(COUNT) % 2 == 1
ONE_LABEL = np.column_stack([SICK, ~SICK])


def noise(shapes):
    random = np.random.default_rng(0)
    return [random.integers(0, 256, shape, np.uint8) for shape in shapes]


def by_cue(shortcuts):
    return {shortcut.cue: shortcut for shortcut in shortcuts}


@pytest.fixture(scope="module")
def paths(tmp_path_factory):
    return saved(tmp_path_factory.mktemp("noise"), noise([(32, 32)] * COUNT))


def test_a_source_that_gives_the_class_away(paths):
    films = films_of(
        paths, ONE_LABEL, exclusive=True, size=32, source=np.where(SICK, "x", "y"), view=["PA"] * COUNT
    )
    found = by_cue(shortcut_baselines(films, FIT, SCORE))
    assert list(found) == ["source", "the border"]  # view and size do not vary
    source = found["source"]
    assert (source.auroc, source.balanced_accuracy, source.chance, source.above_chance) == (1, 1, 0.5, True)
    assert source.summary.startswith("Source alone largely gives away the labels")
    assert not found["the border"].above_chance


def test_auroc_agrees_with_scikit_learn_and_leaves_out_masked_labels(paths):
    random = np.random.default_rng(1)
    is_ap = SICK ^ (random.random(COUNT) < 0.2)
    labels = np.column_stack([np.where(random.random(COUNT) < 0.3, np.nan, SICK), np.zeros(COUNT)])
    films = films_of(paths, labels, size=32, view=np.where(is_ap, "AP", "PA"))
    view = by_cue(shortcut_baselines(films, FIT, SCORE))["view"]
    known = SCORE[np.isfinite(labels[SCORE, 0])]
    assert view.by_class == {"a": pytest.approx(roc_auc_score(SICK[known], is_ap[known]))}
    assert view.balanced_accuracy is None


def test_scored_rows_are_not_fitted_on(paths):
    source = np.where(SICK ^ np.isin(np.arange(COUNT), SCORE), "x", "y")
    films = films_of(paths, ONE_LABEL, size=32, source=source)
    assert by_cue(shortcut_baselines(films, FIT, SCORE))["source"].auroc == 0


@pytest.mark.parametrize(("marked", "is_shortcut"), [(np.s_[:2, :12], True), (np.s_[8:24, 8:24], False)])
def test_the_border_sees_a_marker_but_not_the_lungs(tmp_path, marked, is_shortcut):
    images = noise([(32, 32)] * COUNT)
    for row in np.flatnonzero(SICK):
        images[row][marked] = 255
    [border] = shortcut_baselines(films_of(saved(tmp_path, images), ONE_LABEL, size=32), FIT, SCORE)
    assert border.above_chance == is_shortcut


def test_image_size(tmp_path):
    images = noise([(32, 40 + row % 7) if sick else (32, 32) for row, sick in enumerate(SICK)])
    films = films_of(saved(tmp_path, images), ONE_LABEL, size=32)
    assert by_cue(shortcut_baselines(films, FIT, SCORE))["image size"].auroc == 1


def test_folds_keep_groups_together(paths):
    groups = np.arange(COUNT) // 6
    sick = np.random.default_rng(0).random(40)[groups] < 0.5
    films = films_of([paths[group] for group in groups], sick[:, None], size=32)
    [leaky], [grouped] = (cross_validated_shortcuts(films, each) for each in (np.arange(COUNT), groups))
    assert leaky.auroc > 0.95
    assert not grouped.above_chance


def test_tiny_sets_claim_nothing(paths):
    films = films_of(paths[:4], ONE_LABEL[:4], exclusive=True, size=32, source=list("xyxy"))
    found = shortcut_baselines(films, np.arange(2), np.arange(2, 4))
    assert by_cue(found)["source"].auroc == 1
    assert not any(shortcut.above_chance for shortcut in found)
    assert shortcut_baselines(films, np.arange(3), np.array([3])) == []
    assert shortcut_baselines(films, np.arange(4), np.arange(0)) == []
    assert cross_validated_shortcuts(films, np.zeros(4, int)) == []
