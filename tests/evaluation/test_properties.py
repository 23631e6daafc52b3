"""Figures and box geometry on generated inputs, the same ones each time."""

import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import metrics as reference

from pleura.evaluation.bootstrap import Bootstrap, estimate
from pleura.evaluation.localisation import overlaps
from pleura.evaluation.metrics import Scores, class_draws
from pleura.imaging.image import Image
from pleura.inference.heatmaps import HeatMap
from pleura.preprocessing.chain import Preprocessing

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=60)
scores = st.sampled_from([-0.0, 0.0, 0.5, 1.0]) | st.floats(-1e30, 1e30)
rows = st.tuples(st.sampled_from([0, 1, np.nan]), scores, st.booleans(), st.integers(0, 9))
boxes = st.tuples(st.integers(0, 15), st.integers(0, 15), st.integers(1, 16), st.integers(1, 16))
sides = st.integers(1, 12_000)


@seeded
@given(st.lists(rows, min_size=1, max_size=40), st.integers(0, 3))
def test_every_draw_has_the_figures_of_scikit_learn(table, draw):
    labels, values, calls, patients = map(np.array, zip(*table, strict=True))
    bootstrap = Bootstrap(patients, resamples=3)
    own = Scores(["a"], [True], labels[:, None], values[:, None], calls[:, None])
    found = {name: draws[draw] for name, draws in class_draws(own, 0, bootstrap).items()}
    times = bootstrap.times_drawn[bootstrap.patient_of_row, draw] * ~np.isnan(labels)
    truth, values, calls = (np.repeat(column, times) for column in (labels == 1, values, calls))
    if truth.all() or not truth.any():
        assert np.isnan(found["auroc"])
        return
    with warnings.catch_warnings(action="ignore"):
        expected = {
            "auroc": reference.roc_auc_score(truth, values),
            "average_precision": reference.average_precision_score(truth, values),
            "sensitivity": reference.recall_score(truth, calls),
            "specificity": reference.recall_score(~truth, ~calls),
            "precision": reference.precision_score(truth, calls, zero_division=np.nan),
            "npv": reference.precision_score(~truth, ~calls, zero_division=np.nan),
            "f1": reference.f1_score(truth, calls),
            "mcc": reference.matthews_corrcoef(truth, calls),
            "accuracy": reference.accuracy_score(truth, calls),
        }
    assert {name: found[name] for name in expected} == pytest.approx(expected, nan_ok=True)


@seeded
@given(st.lists(st.floats(-1, 1), min_size=2, max_size=80))
def test_an_interval_is_the_middle_of_the_resamples_and_holds_the_figure(draws):
    low, high = np.percentile(draws[1:], [2.5, 97.5])
    expected = (draws[0], min(low, draws[0]), max(high, draws[0]))
    assert estimate(np.array([*draws, np.nan])) == pytest.approx(expected, abs=1e-9)


@seeded
@given(boxes, st.lists(boxes, min_size=1, max_size=3), sides, sides)
def test_overlaps_are_counts_of_pixels_at_any_scale(ours, theirs, width, height):
    def mask(x, y, across, down):
        pixels = np.zeros((32, 32), bool)
        pixels[y : y + down, x : x + across] = True
        return pixels

    own, others, size = mask(*ours), [mask(*box) for box in theirs], np.tile([width, height], 2)
    found = overlaps(np.array([ours]) / size, np.array(theirs) / size)
    assert found["iou"] == pytest.approx([max((own & one).sum() / (own | one).sum() for one in others)])
    assert found["iobb"] == pytest.approx([max((own & one).sum() / own.sum() for one in others)])


@seeded
@given(
    st.integers(120, 900),
    st.integers(120, 900),
    st.tuples(st.floats(0.3, 0.7), st.floats(0.3, 0.7)),
    st.sampled_from([0, 16]),
    st.sampled_from([None, (1.0, 1.5), (2.0, 1.0)]),
)
def test_a_spot_that_the_network_sees_is_boxed_where_it_lies_in_the_file(
    width, height, place, margin, spacing
):
    x, y = np.multiply(place, (width, height))
    across, down = (np.arange(width) + 0.5 - x) / width, (np.arange(height) + 0.5 - y) / height
    spot = 255 * np.exp(-np.add.outer(down**2, across**2) / 0.01)
    image, chain = Image(spot.astype(np.uint8), spacing=spacing), Preprocessing(224, margin)
    seen = chain.network_input(chain(image).pixels).astype(np.float32)
    box = HeatMap(seen, chain.field_of_view(width, height, image.aspect), width, height).boxes()[0]
    centre = (box.x + box.width / 2, box.y + box.height / 2)
    assert centre == pytest.approx((x, y), abs=1 + max(width, height) / 150)


@seeded
@given(sides, sides, st.integers(0, 1000), st.sampled_from([0, 16]))
def test_boxes_lie_inside_an_image_of_any_shape(width, height, seed, margin):
    view = Preprocessing(224, margin).field_of_view(width, height)
    assert (view.x + view.width / 2, view.y + view.height / 2) == pytest.approx((width / 2, height / 2))
    values = np.random.default_rng(seed).normal(size=(7, 7)).astype(np.float32)
    for box in HeatMap(values, view, width, height).boxes():
        assert 0 <= box.x < box.x + box.width <= width
        assert 0 <= box.y < box.y + box.height <= height
