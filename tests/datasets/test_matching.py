import pytest
from datasets.label_files import touch

from pleura.datasets.loading.matching import match_files


@pytest.mark.parametrize(
    ("name", "on_disk", "expected"),
    [
        ("1.png", "1.png a/1.png", "1.png"),
        ("1.png", "a/1.png a/1.jpg", "a/1.png"),
        ("1", "images/1.png masks/1.png", "images/1.png"),
        ("b/1.png", "set/a/1.png set/b/1.png", "set/b/1.png"),
        ("D:\\old\\b\\1.png", "a/1.png b/1.png", "b/1.png"),
        ("7", "a/7.png a/007.png", "a/7.png"),
        ("007", "a/7.png a/007.png", "a/007.png"),
        ("1.2.840.5", "a/1.2.840.5.dcm a/1.2.840.6.dcm", "a/1.2.840.5.dcm"),
        ("Caf\xe9.png", "a/cafe\u0301.PNG", "a/cafe\u0301.PNG"),
        ("scan", "scan/1.dcm scan/2.dcm", "scan"),
    ],
)
def test_one_file_fits(tmp_path, name, on_disk, expected):
    touch(tmp_path, *on_disk.split())
    assert match_files([name], tmp_path) == ({name: str(tmp_path / expected)}, {})


@pytest.mark.parametrize(
    ("name", "on_disk", "reason"),
    [
        ("1.png", "a/1.png b/1.png", "could be"),
        ("1", "1.png 1.jpg", "could be"),
        ("7", "07.png 007.png", "could be"),
        ("7.png", "007.png", "not found"),
        ("test/1.png", "train/1.png", "not found"),
        ("x/a/1.png", "y/a/1.png", "not found"),
    ],
)
def test_no_guess(tmp_path, name, on_disk, reason):
    touch(tmp_path, *on_disk.split())
    found, reasons = match_files([name], tmp_path)
    assert not found
    assert reason in reasons[name]


def test_two_names_never_share_a_file_by_guess(tmp_path):
    touch(tmp_path, "1.png", "2.png")
    found, reasons = match_files(["a/1.png", "b/1.png", "2.png", "2.jpg"], tmp_path)
    assert (list(found), sorted(reasons)) == (["2.png"], ["2.jpg", "a/1.png", "b/1.png"])


def test_other_extension_outside_the_tables_folder(tmp_path):
    touch(tmp_path, "images/1.png", "tables/t.csv")
    found, _ = match_files(["../images/1.dcm"], tmp_path / "tables")
    assert list(found.values()) == [str(tmp_path / "images/1.png")]
