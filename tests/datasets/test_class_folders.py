import pytest
from datasets.label_files import labels, touch, write

from pleura.datasets.loading import load_data
from pleura.errors import PleuraError


@pytest.mark.parametrize(
    ("names", "splits"),
    [
        ("a/1.png b/deep/1.PNG", ["", ""]),
        ("images/a/1.png images/b/1.png", ["", ""]),
        ("Train/a/1.png valid/b/1.png", ["train", "val"]),
        ("a/train/1.png b/test/1.png", ["train", "test"]),
        ("archive/test_set/a/1.png archive/train/b/1.png", ["test", "train"]),
        ("a/images/1.png a/masks/1.png b/images/1.png b/.DS_Store b/notes.txt", ["", ""]),
    ],
)
def test_layouts(tmp_path, names, splits):
    touch(tmp_path, *names.split())
    manifest = load_data(tmp_path)
    assert (manifest.classes, manifest.exclusive, manifest.skipped) == (("a", "b"), True, ())
    assert (labels(manifest), list(manifest.splits)) == (["10", "01"], splits)


def test_loose_images_are_listed(tmp_path):
    touch(tmp_path, "1.png", "test/2.png")
    with pytest.raises(PleuraError, match="no class folders"):
        load_data(tmp_path)
    touch(tmp_path, "train/a/3.png")
    assert [row.path[-5:] for row in load_data(tmp_path).skipped] == ["1.png", "2.png"]


@pytest.mark.parametrize(
    ("names", "patients"),
    [
        ("a/IM-0001-0001.jpeg b/person7_virus_2.jpeg", ["kermany-IM-0001", "kermany-person7"]),
        ("a/IM-0001-0001.jpeg a/batch1/1.png b/20240131_001.png", ["", "", ""]),
        ("a/00000005_003.png b/patient2/1.png c/subject_3_left.png", ["nih-5", "patient2", "subject_3"]),
        (" ".join(f"a/s{n}/1.png" for n in range(10)), [f"s{n}" for n in range(10)]),
    ],
)
def test_patients_in_names(tmp_path, names, patients):
    touch(tmp_path, *names.split())
    assert list(load_data(tmp_path).patients) == patients


def test_a_table_beside_the_folders(tmp_path):
    write(tmp_path / "info.csv", "file,patient", "1.png,p", "2.png,q", images="a/1.png b/2.png")
    assert list(load_data(tmp_path).patients) == ["p", "q"]
    write(tmp_path / "info.csv", "file,label", "1.png,x", "2.png,y")
    with pytest.raises(PleuraError, match=r"class folders \(a, b\) and info.csv"):
        load_data(tmp_path)
    (tmp_path / "info.csv").rename(tmp_path / "labels.csv")
    assert load_data(tmp_path).classes == ("x", "y")


def test_a_folder_of_tables(tmp_path):
    for name in ("one", "two"):
        write(tmp_path / f"{name}.csv", "file,label", f"{name},a", images=f"images/{name}.png")
    with pytest.raises(PleuraError, match="several label tables"):
        load_data(tmp_path)
    (tmp_path / "one.csv").rename(tmp_path / "train.csv")
    (tmp_path / "two.csv").rename(tmp_path / "test.csv")
    assert list(load_data(tmp_path).splits) == ["test", "train"]
