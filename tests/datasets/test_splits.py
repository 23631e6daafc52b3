import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pleura.datasets.manifest import Manifest
from pleura.datasets.splits import PARTS, assign_splits, leak_groups


def split(patients, given_splits=None, labels=None, linked=(), seed=0):
    patients = np.array(patients, object)
    labels = np.ones((len(patients), 1)) if labels is None else labels
    given_splits = np.array(given_splits or [""] * len(patients), object)
    manifest = Manifest(
        "data", ("a", "b")[: labels.shape[1]], False, patients, labels, patients, given_splits
    )
    return assign_splits(manifest, leak_groups(patients, linked), validation=0.1, test=0.2, seed=seed)


def test_the_split_is_70_10_20_in_each_class_too():
    labels = np.column_stack([np.arange(1000) % 2, np.arange(1000) < 10])
    splits = split([""] * 1000, labels=labels)
    assert [(splits == part).mean() for part in PARTS] == pytest.approx([0.7, 0.1, 0.2], abs=0.005)
    assert [(splits[:10] == part).sum() for part in PARTS] == [7, 1, 2]
    assert (splits == split([""] * 1000, labels=labels)).all()
    assert (splits != split([""] * 1000, labels=labels, seed=1)).any()


def test_an_own_test_split_is_kept_and_validation_comes_from_training():
    splits = split([""] * 100, ["train"] * 80 + ["test"] * 20)
    assert list(splits[80:]) == ["test"] * 20
    assert sorted(splits[:80]) == ["train"] * 70 + ["val"] * 10


def test_leaks_in_an_own_split_are_left_out():
    given_splits = ["train", "test", "val", "test", "test", "val", ""]
    splits = split(["a", "a", "b", "c", "d", "a", "d"], given_splits, linked=[np.array([2, 3])])
    assert list(splits) == ["train", "leaked", "val", "leaked", "test", "leaked", "test"]


@settings(derandomize=True, deadline=None)
@given(st.data())
def test_no_patient_or_copy_is_on_two_sides(data):
    row = st.tuples(st.sampled_from(["", *"abcdefghij"]), st.sampled_from(["", *PARTS]))
    patients, given_splits = zip(*data.draw(st.lists(row, min_size=1, max_size=40)), strict=True)
    linked = data.draw(
        st.lists(st.lists(st.integers(0, len(patients) - 1), min_size=2, max_size=3), max_size=5)
    )
    splits = split(patients, given_splits, linked=map(np.array, linked))
    by_patient = [np.flatnonzero(np.array(patients) == patient) for patient in set(patients) - {""}]
    assert all(len(set(splits[rows]) - {"leaked"}) <= 1 for rows in [*by_patient, *linked])
    assert set(splits) <= {*PARTS, "leaked"}
