import pytest
from datasets.label_files import labels, touch, write

from pleura.datasets.loading import load_data
from pleura.errors import PleuraError


def site(file, *patients):
    names = [f"{file.stem}{row}.png" for row in range(len(patients))]
    rows = (f"{name},A,{patient}" for name, patient in zip(names, patients, strict=True))
    return write(file, "path,label,patient", *rows, images=" ".join(names))


def test_serial_numbers_of_two_sites_are_kept_apart(tmp_path):
    north = site(tmp_path / "north/labels.csv", "1", "2", "nih-5", "")
    south = site(tmp_path / "south/labels.csv", "01", "nih-5", "n/a")
    manifest = load_data([north, south])
    assert list(manifest.patients) == ["north-1", "2", "nih-5", "", "south-01", "nih-5", ""]
    assert list(manifest.details["source"]) == ["north"] * 4 + ["south"] * 3


@pytest.mark.parametrize("names", [("train.csv", "test.csv"), ("train/labels.csv", "test/labels.csv")])
def test_the_splits_of_one_set_share_their_patients(tmp_path, names):
    manifest = load_data([site(tmp_path / "clinic" / name, "1") for name in names])
    assert (list(manifest.patients), list(manifest.splits)) == (["1", "1"], ["train", "test"])
    assert set(manifest.details["source"]) == {"clinic"}


def test_sites_in_folders_of_one_name(tmp_path):
    manifest = load_data([site(tmp_path / name / "xray/labels.csv", "1") for name in "ab"])
    assert list(manifest.patients) == ["xray-1-1", "xray-2-1"]


def test_class_folders_pool_as_exclusive(tmp_path):
    touch(tmp_path, "a/normal/1.png", "a/tb/1.png", "b/Normal/1.png", "b/covid/1.png")
    manifest = load_data([tmp_path / "a", tmp_path / "b", tmp_path / "a"])
    assert (manifest.name, manifest.classes, manifest.exclusive) == ("a + b", ("covid", "normal", "tb"), True)
    assert labels(manifest) == ["010", "001", "100", "010"]


def test_what_a_source_does_not_label_is_masked(tmp_path):
    touch(tmp_path, "a/normal/1.png", "a/tb/1.png")
    table = write(tmp_path / "b/t.csv", "path,Mass", "1,1", "2,0", images="1.png 2.png")
    manifest = load_data([tmp_path / "a", table])
    assert (manifest.classes, labels(manifest)) == (("Mass", "tb"), ["00", "?1", "1?", "0?"])


def test_two_tables_of_the_same_images_join(tmp_path):
    first = write(tmp_path / "a.csv", "path,Mass", "1,1", "2,0", images="1.png 2.png")
    assert labels(load_data([first, write(tmp_path / "b.csv", "path,Edema", "2,1")])) == ["?1", "10"]


def test_rename_merges_and_drops_findings_with_their_boxes(tmp_path):
    rows = "1,1,0,0,1,1,2,2", "2,-1,0,1,1,1,2,2", "3,-1,1,0,,,,"
    table = write(tmp_path / "t.csv", "path,Mass,Nodule,Other,x,y,w,h", *rows, images="1.png 2.png 3.png")
    manifest = load_data(table, rename={"mass": "Lesion", "NODULE": "Lesion", "Other": ""})
    assert (manifest.classes, labels(manifest)) == (("Lesion",), ["1", "?", "1"])
    assert manifest.boxes == {str(tmp_path / "1.png"): [("Lesion", 1, 1, 2, 2)]}


def test_rename_of_exclusive_classes(tmp_path):
    touch(tmp_path, "benign/1.png", "malignant/1.png", "normal/1.png")
    manifest = load_data(tmp_path, rename={"benign": "", "malignant": "cancer"})
    assert (manifest.classes, labels(manifest)) == (("cancer", "normal"), ["10", "01"])
    assert not manifest.skipped
    with pytest.raises(
        PleuraError, match=r"no class 'tb' to rename\. The data has benign, malignant, normal"
    ):
        load_data(tmp_path, rename={"tb": "x"})
