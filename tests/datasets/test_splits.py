import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pleura.datasets.manifest import Manifest
from pleura.datasets.splits import PARTS, assign_splits, leak_groups


def split(patients, given_splits=None, labels=None, linked=(), seed=0, validation=0.1, test=0.2):
    patients = np.array(patients, object)
    labels = np.ones((len(patients), 1)) if labels is None else labels
    given_splits = np.array(given_splits or [""] * len(patients), object)
    manifest = Manifest(
        "data", ("a", "b")[: labels.shape[1]], False, patients, labels, patients, given_splits
    )
    return assign_splits(manifest, leak_groups(patients, linked), validation=validation, test=test, seed=seed)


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


@st.composite
def data_sets(draw):
    """The arguments of `split`: any patients, own splits, labels, links and shares."""
    own = draw(st.sets(st.sampled_from(["", *PARTS]), min_size=1))
    marks = st.sampled_from([0, 1, np.nan])
    row = st.tuples(
        st.sampled_from(["", *"abcdefghij"]), st.sampled_from(sorted(own)), st.tuples(marks, marks)
    )
    patients, given_splits, labels = zip(*draw(st.lists(row, min_size=1, max_size=40)), strict=True)
    links = st.lists(st.integers(0, len(patients) - 1), min_size=2, max_size=3).map(np.array)
    share = st.integers(0, 49).map(lambda percent: percent / 100)
    return {
        "patients": patients,
        "given_splits": given_splits,
        "labels": np.array(labels, np.float32),
        "linked": draw(st.lists(links, max_size=6)),
        "seed": draw(st.integers(0, 9)),
        "validation": draw(share),
        "test": draw(share),
    }


def tied_rows(patients, linked):
    """Each row's set of rows that any chain of patients and links joins to it."""
    tied = [{row} for row in range(len(patients))]
    by_patient = [np.flatnonzero(np.array(patients) == patient) for patient in set(patients) - {""}]
    for rows in [*by_patient, *linked]:
        joined = set().union(*(tied[row] for row in rows))
        for row in joined:
            tied[row] = joined
    return [sorted(rows) for rows in tied]


@settings(derandomize=True, deadline=None, max_examples=300)
@given(data_sets())
def test_no_patient_or_copy_is_on_two_sides(data):
    splits, own = split(**data), np.array(data["given_splits"])
    assert set(splits) <= {*PARTS, "leaked"}
    assert (splits == split(**data)).all()
    for row, rows in enumerate(tied_rows(data["patients"], data["linked"])):
        assert len(set(splits[rows]) - {"leaked"}) == 1
        earliest = next((part for part in PARTS if part in own[rows]), "")
        assert (splits[row] == "leaked") == (own[row] not in ("", earliest))
        if earliest in ("val", "test"):
            assert splits[row] in (earliest, "leaked")
    for part, share in (("val", data["validation"]), ("test", data["test"])):
        if not share or (splits[own == part] == part).any():  # nothing is carved out for it
            assert "train" not in own[splits == part]


@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.integers(20, 300), st.integers(1, 5), st.floats(0, 0.45), st.floats(0, 0.45), st.integers(0, 9))
def test_each_part_gets_its_share_to_within_two_patients(patients, images, validation, test, seed):
    validation, test = round(validation, 2), round(test, 2)
    splits = split(list(map(str, range(patients))) * images, validation=validation, test=test, seed=seed)
    shares = [(splits == part).mean() for part in PARTS]
    assert shares == pytest.approx([1 - validation - test, validation, test], abs=2 / patients)
