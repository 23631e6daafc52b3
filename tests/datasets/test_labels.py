import pytest
from datasets.label_files import labels, write

from pleura.datasets.loading import load_data
from pleura.datasets.manifest import TrueBox
from pleura.errors import PleuraError


@pytest.fixture
def load(tmp_path):
    def load(*lines, **options):
        return load_data(write(tmp_path / "t.csv", *lines, images="a.png b.png c.png d.png"), **options)

    return load


@pytest.mark.parametrize("both", ["Mass|Edema", "mass ; Edema", '"Mass, Edema"', "\"['Mass', 'Edema']\""])
@pytest.mark.parametrize("neither", ["No Finding", "normal", ""])
def test_several_names_in_a_cell(load, both, neither):
    manifest = load("path,label", "a,Mass", "b,Edema", f"c,{both}", f"d,{neither}")
    assert (manifest.classes, manifest.exclusive) == (("Edema", "Mass"), False)
    assert labels(manifest) == ["01", "10", "11", "00"]


def test_one_name_a_row_is_exclusive(load):
    manifest = load("path,label", 'a,"Pneumonia, viral"', "b,No Finding", "c,", "gone,typo", ",normal")
    assert (manifest.classes, manifest.exclusive) == (("No Finding", "Pneumonia, viral"), True)
    gone, nameless, blank = (row.reason for row in manifest.skipped)
    assert "gone is not found" in gone
    assert "line 6, names no image" in nameless
    assert "c.png has no label" in blank


def test_a_blank_is_no_label_where_normal_is_spelled_out(load):
    lines = "path,label", "a,A|B", "b,none", "c,"
    assert labels(load(*lines)) == ["11", "00"]
    assert labels(load(*lines, blank="negative")) == ["11", "00", "00"]


def test_numbered_classes(load):
    manifest = load("path,label", "a,0", "b,1.0", "c,1")
    assert (manifest.classes, labels(manifest)) == (("0", "1"), ["10", "01", "01"])
    assert labels(load("path,label", "a,0", "b,1", "c,-1")) == ["0", "1", "?"]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, ["1?", "0?", "00"]),
        ({"uncertain": "positive"}, ["11", "0?", "00"]),
        ({"uncertain": "negative", "blank": "negative"}, ["10", "00", "00"]),
        ({"blank": "mask"}, ["1?", "0?", "??"]),
    ],
)
def test_uncertain_and_blank(load, options, expected):
    manifest = load("path,Edema,Mass,No Finding", "a,YES,-1.0,0", "b,no,,0", "c,,,1e0", **options)
    assert (manifest.classes, labels(manifest)) == (("Edema", "Mass"), expected)


def test_blanks_among_ticks_are_negative(load):
    assert labels(load("path,Edema,Mass", "a,x,", "b,,x")) == ["10", "01"]


def test_metadata_is_no_finding(load):
    manifest = load(
        ",path,sex,Age,fold_1,isTrain,site_id,is_male,kV,Abnormal x-ray",
        "0,a,0,1,0,1,0,1,80,1",
        "1,b,1,058Y,1,0,1,0,90,0",
    )
    assert (manifest.classes, manifest.exclusive) == (("Abnormal x-ray",), False)
    assert list(manifest.details["age"]) == ["1", "58"]


def test_reports_are_no_classes(load):
    manifest = load("path,findings,Mass", "a,clear,0", *(f"{row},opacity of {row} mm,1" for row in range(60)))
    assert manifest.classes == ("Mass",)


def test_a_row_a_label(load):
    manifest = load(
        "path,label,patient", "a,A,", "b,A,2", "a,B,1", "b,A,2", "c,normal,3", "c,A,3", "d,A,4", "d,A,5"
    )
    assert (labels(manifest), manifest.exclusive, list(manifest.patients)) == (
        ["11", "10"],
        False,
        ["1", "2"],
    )
    assert sorted(row.path[-5:] for row in manifest.skipped) == ["c.png", "d.png"]


def test_rows_that_disagree_are_skipped(load):
    manifest = load("path,Mass", "a,1", "a,0", "b,1", "b,", "c,0")
    assert labels(manifest) == ["1", "0"]
    assert "a.png is listed twice" in manifest.skipped[0].reason


def test_an_image_in_two_splits_stays_in_both(load):
    manifest = load("path,label,dataset", "a,A,Training", "a,A,test", "b,B,dev", "c,B,")
    assert (list(manifest.splits), manifest.details) == (["train", "test", "val", ""], {})


@pytest.mark.parametrize(
    "lines",
    [
        ("path;label;x;y;width;height", "a;A;1,5;2;3;4", "a;B;5;6;7;8", "b;normal;;;;"),
        ("path,label,xmin,ymin,xmax,ymax", "a,A,1.5,2,4.5,6", "a,B,5,6,12,14", "b,normal,0,0,1,1"),
    ],
)
def test_a_row_a_box(load, lines, tmp_path):
    manifest = load(*lines)
    assert labels(manifest) == ["11", "00"]
    assert manifest.boxes == {str(tmp_path / "a.png"): [TrueBox("A", 1.5, 2, 3, 4), TrueBox("B", 5, 6, 7, 8)]}


@pytest.mark.parametrize("options", [{"uncertain": "drop"}, {"blank": "positive"}])
def test_unknown_meaning(load, options):
    with pytest.raises(PleuraError, match="must be mask"):
        load("path,label", "a,A", **options)
