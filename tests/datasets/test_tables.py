import gzip

import pytest
from datasets.label_files import files, labels, touch, write
from openpyxl import Workbook

from pleura.datasets.loading import load_data
from pleura.errors import PleuraError

CLEAN = "path,label,patient\nimg/007.png,Ödem,01\nimg/008.png,Lung Opacity,02\nimg/009.png,Lung Opacity,02\n"
AS_SAVED = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "excel": "\ufeffsep=;\r\n" + CLEAN.replace(",", ";").replace("\n", ";;\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "title": 'Films, first "batch"\nFile:,labels.csv\n\n' + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n,,\n\n"),
    "header again": CLEAN.replace("01\n", "01\npath,label,patient\n"),
    "header case": CLEAN.replace("path,label,patient", " File Name ,LABEL,Patient_ID"),
    "label case": CLEAN.replace("009.png,Lung Opacity", "009.png, lung_opacity."),
    "invisible": CLEAN.replace("009.png,Lung Opacity", "009.png,\uff2cung\xa0Opacity\u200b"),
    "quotes": CLEAN.replace(",Lung Opacity", ', "Lung Opacity"'),
    "total": CLEAN + "Total,3,\n",
    "index": "".join(f"{row or ''},{line}\n" for row, line in enumerate(CLEAN.splitlines())),
    "backslashes": CLEAN.replace("/", "\\"),
    "other machine": CLEAN.replace("img/", "C:\\Data\\IMG\\"),
    "bare names": CLEAN.replace("img/", ""),
    "no extension": CLEAN.replace(".png", ""),
    "other extension": CLEAN.replace(".png", ".DCM"),
    "zeros lost": CLEAN.replace("img/00", "").replace(".png", ""),
    "patient zeros lost": CLEAN.removesuffix("02\n") + "2.0\n",
}


@pytest.fixture
def root(tmp_path):
    touch(tmp_path, "img/007.png", "img/008.png", "img/009.png")
    return tmp_path


def assert_clean(file):
    manifest = load_data(file)
    assert (manifest.classes, manifest.exclusive, manifest.skipped) == (("Lung Opacity", "Ödem"), True, ())
    assert files(manifest, file.parent) == ["img/007.png", "img/008.png", "img/009.png"]
    assert labels(manifest) == ["01", "10", "10"]
    assert list(manifest.patients) == ["01", "02", "02"]


@pytest.mark.parametrize("text", AS_SAVED.values(), ids=AS_SAVED)
def test_a_table_as_people_save_it_reads_like_a_clean_one(root, text):
    assert_clean(write(root / "t.csv", text))


def test_packed_table(root):
    (root / "t.csv.gz").write_bytes(gzip.compress(CLEAN.encode()))
    assert_clean(root / "t.csv.gz")


def test_spreadsheet_with_notes_a_title_and_numeric_names(root):
    book = Workbook()
    book.active.append(["Read me first"])
    sheet = book.create_sheet("films")
    for row in (["Study"], [], ["id", "label", "patient"], [7, "Ödem", "01"], [8, "Lung Opacity", "02"]):
        sheet.append([None, *row])
    sheet.append([None, 9, "Lung Opacity"])
    sheet.merge_cells("D5:D6")
    book.save(root / "t.xlsx")
    assert_clean(root / "t.xlsx")
    book.copy_worksheet(sheet)
    book.save(root / "t.xlsx")
    with pytest.raises(PleuraError, match="several sheets"):
        load_data(root / "t.xlsx")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "no header"),
        (b"path,label\n", "no rows"),
        (b"007.png,normal\n", "no header"),
        (b"path,age\n007.png,50\n", r"no labels in its columns \(path, age\)"),
        (CLEAN.encode("cp1252"), "line 2: this is not UTF-8"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        (b'path,label\n007.png,"a\n008.png,b\n', "line 2: .*quotation mark"),
        (b"path,label\n007.png,a\n008.png,a,b\n", "line 3: 'b' lies beyond"),
        (b"path,label,Label\n007.png,a,b\n", "two different columns"),
        (b"title\npath,Mass\n007.png,1\n\n008.png,0\n009.png,2\n", "line 6: column 'Mass' holds '2'"),
        (b"path,label,split\n007.png,a,tset\n", "line 2: column 'split' holds 'tset'"),
        (b"path,label,x,y,w,h\n007.png,a,1,2,,4\n", "line 2: .* is no box"),
        (b'path,label,x,y,w,h\n007.png,a,"1,375",2,3,4\n', "line 2: column 'x' holds '1,375'"),
        (b"path,label,x,y,w,h\n007.png,a|b,1,2,3,4\n", "one box for a and b"),
        (b"path,label\ngone.png,a\n", "None of the 1 images .* gone.png is not found"),
    ],
)
def test_wrong_tables_name_the_cause(root, content, message):
    (root / "t.csv").write_bytes(content)
    with pytest.raises(PleuraError, match=message):
        load_data(root / "t.csv")


def test_what_is_no_table(root):
    (root / "t.xlsx").write_text("path,label")
    for name, message in {"t.xlsx": "spreadsheet", "img/007.png": "no table", "x": "does not exist"}.items():
        with pytest.raises(PleuraError, match=message):
            load_data(root / name)
