"""Tables with seeded damage give a sound manifest or a PleuraError, and nothing else."""

import gzip
import io
import os
import random
import re
import zipfile

import numpy as np
import openpyxl
import pytest
from datasets.label_files import labels, touch

from pleura.datasets.loading import load_data
from pleura.errors import PleuraError

ROUNDS = int(os.environ.get("PLEURA_FUZZ_ROUNDS", "100"))
FILMS = ["00000001_000.png", "00000001_001.png", "00000002_000.png"]
STUDIES = [f"train/patient0000{n}/study1/view1_frontal.jpg" for n in (1, 2)]
MIMIC = ["files/p10/p10000032/s5/a.jpg", "files/p10/p10000033/s6/b.jpg"]
NAMES = """path,label,patient,split,sex,age,mask
a.png,A|B,1,train,M,50,b.png
b.png,normal,2,test,F,7,
c.png,B,2,,,,
"""
SAMPLES = {
    "names": {"labels.csv": NAMES},
    "findings": {"labels.csv": "file;Mass;Edema;No Finding\na.png;1;-1;0\nb.png;;;1\nc.png;0;1;0\n"},
    "boxes": {
        "labels.csv": "path,label,x1,y1,x2,y2\na.png,A,1,2,30,40\na.png,B,5,5,9.5,9\nb.png,normal,,,,\n"
    },
    "pooled": {"train.csv": "path,label\na.png,A\nb.png,B\n", "test.csv": "path,A,B\nc.png,1,0\nb.png,0,1\n"},
    "nih": {
        "Data_Entry_2017.csv": "Image Index,Finding Labels,Follow-up #,Patient ID,View Position\n"
        f"{FILMS[0]},Mass|Edema,0,1,PA\n{FILMS[1]},No Finding,1,1,AP\n{FILMS[2]},Mass,0,2,PA\n",
        "BBox_List_2017.csv": f"Image Index,Finding Label,Bbox [x,y,w,h],,,\n"
        f"{FILMS[0]},Mass,1.5,2,30,40,,,\n",
        "test_list.txt": f"{FILMS[2]}\n",
    },
    "chexpert": {
        "train.csv": "Path,Sex,Frontal/Lateral,AP/PA,No Finding,Edema,Fracture\n"
        f"CheXpert-v1.0/{STUDIES[0]},Male,Frontal,AP,,1.0,-1.0\n"
        f"CheXpert-v1.0/{STUDIES[1]},Female,Frontal,PA,1.0,,0.0\n"
    },
    "mimic": {
        "mimic-cxr-2.0.0-chexpert.csv": "subject_id,study_id,Edema,Enlarged Cardiomediastinum\n"
        "10000032,5,1.0,\n10000033,6,,-1.0\n",
        "mimic-cxr-2.0.0-metadata.csv": "dicom_id,subject_id,study_id,ViewPosition\n"
        "a,10000032,5,PA\nb,10000033,6,AP\n",
        "mimic-cxr-2.0.0-split.csv": "dicom_id,study_id,subject_id,split\n"
        "a,5,10000032,train\nb,6,10000033,test\n",
    },
    "rsna": {
        "stage_2_train_labels.csv": "patientId,x,y,width,height,Target\nc,1,2,3,4,1\nd,,,,,0\nc,5,6,7,8,1\n"
    },
    "vindr": {
        "train.csv": "image_id,class_name,rad_id,x_min,y_min,x_max,y_max\n"
        "c,ILD,R1,1,2,30,40\nc,No finding,R2,,,,\nd,No finding,R1,,,,\n"
    },
}
ODD_CELLS = [
    *("", " ", "-", "0", "1", "-1", "2", "1e999", "-5", "nan", "inf", "1,5", "²", "٣", "9" * 5000, "x" * 300),
    *(".", "..", "masks", "a.png/", "\0", "\u200b", "_", "|", "[]", "['']", '"', "'", "\r", "\t", ";", "İ"),
    *(
        "path",
        "label",
        "split",
        "x",
        "Total",
        "normal",
        "No Finding",
        "test",
        "a.png",
        "A",
        "a",
        "y" * 200_000,
    ),
]


def changed_cells(text, chance):
    delimiter = ";" if ";" in text.partition("\n")[0] else ","
    rows = [line.split(delimiter) for line in text.splitlines()] or [[""]]
    row = chance.choice(rows)
    place, cell = chance.randrange(len(row)), chance.choice(ODD_CELLS)
    match chance.randrange(8):
        case 0:
            rows.remove(row)
        case 1:
            rows.insert(chance.randrange(len(rows)), row)
        case 2:
            rows = [each[:place] + each[place + 1 :] for each in rows]
        case 3:
            rows = [each + each[place : place + 1] for each in rows]
        case 4:
            rows[1:] = [[*each[:place], cell, *each[place + 1 :]] for each in rows[1:]]
        case 5:
            row[place] += cell
        case _:
            row[place] = cell
    return "".join(delimiter.join(each) + "\n" for each in rows)


def changed_bytes(content, chance):
    at = chance.randrange(len(content) + 1)
    rest = content[at + chance.choice([0, 1, 1, 1, 20, len(content)]) :]
    return content[:at] + chance.randbytes(chance.choice([0, 1, 1])) + rest


def workbook(text, **cells):
    book, file = openpyxl.Workbook(), io.BytesIO()
    for line in text.splitlines():
        book.active.append([int(cell) if cell.isdigit() else cell for cell in line.split(",")])
    book.active.merge_cells("C3:C4")
    for place, value in cells.items():
        book.active[place] = value
    book.save(file)
    return file.getvalue()


def changed_part(content, chance):
    """A sound archive, of which one part is not."""
    file = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as old, zipfile.ZipFile(file, "w") as new:
        victim = chance.choice([*old.namelist(), *["xl/worksheets/sheet1.xml"] * 20])
        for name in old.namelist():
            part = old.read(name)
            if name == victim and chance.random() < 0.3:
                part = changed_bytes(part, chance)
            elif name == victim:
                value = chance.choice(list(re.finditer(rb'(?<==")[^"]*|(?<=>)[^<]+', part)))
                other = chance.choice(
                    b"0 -1 99999999999 A0 XFD1048576 A1:XFD1048576 C4:A1 Z9:Z99 s e b".split()
                )
                part = part[: value.start()] + other + part[value.end() :]
            new.writestr(name, part)
    return file.getvalue()


@pytest.fixture
def folder(tmp_path):
    touch(tmp_path, "a.png", "b.png", "c.png", "d.png", "masks/m.png", *FILMS, *STUDIES, *MIMIC)
    return tmp_path


def loaded(data, files):
    """The manifest, checked for all that must hold of any; or None for a refusal that names its file."""
    folder = data if data.is_dir() else data.parent
    for name, content in files.items():
        (folder / name).unlink(missing_ok=True)
        (folder / name).write_bytes(content)
    try:
        manifest = load_data(data)
    except PleuraError as error:
        message = str(error)
    else:
        assert_sound(manifest)
        return manifest
    assert any(name in message for name in (folder.name, *files))
    assert len(message) < 2000
    return None


def assert_sound(manifest):
    rows = len(manifest)
    assert rows
    assert manifest.labels.shape == (rows, len(manifest.classes))
    assert all(name.strip() for name in manifest.classes)
    assert len(set(manifest.classes)) == len(manifest.classes) > 0
    assert set("".join(labels(manifest))) <= set("01?")
    assert not manifest.exclusive or (manifest.labels.sum(1) == 1).all()
    assert all(len(column) == rows for column in (manifest.patients, *manifest.details.values()))
    assert set(manifest.splits) <= {"", "train", "val", "test"}
    assert len(set(zip(manifest.paths, manifest.splits, strict=True))) == rows
    assert all(map(os.path.exists, manifest.paths))
    for path, boxes in manifest.boxes.items():
        assert path in manifest.paths
        for finding, *numbers in boxes:
            assert finding in manifest.classes
            assert np.isfinite(numbers).all()
            assert min(numbers[2:]) > 0


@pytest.mark.parametrize("layout", SAMPLES)
def test_damaged_text(folder, layout):
    whole = {name: text.encode() for name, text in SAMPLES[layout].items()}
    assert not loaded(folder, whole).skipped
    refused = 0
    for seed in range(ROUNDS):
        chance, texts = random.Random(f"{layout} {seed}"), dict(SAMPLES[layout])
        for name in chance.choices(list(texts), k=chance.randint(1, 3)):
            texts[name] = changed_cells(texts[name], chance)
        files = {name: text.encode() for name, text in texts.items()}
        if seed % 4 == 0:
            files[name] = changed_bytes(files[name], chance)
        refused += loaded(folder, files) is None
    assert 0 < refused < ROUNDS


def findings(manifest):
    """The diseases of each image, by file."""
    rows = zip(manifest.paths, manifest.label_texts(), strict=True)
    return {path: set(text.casefold().split("|")) - {"", "normal"} for path, text in rows}


@pytest.mark.parametrize("layout", ["names", "findings", "boxes", "nih", "chexpert", "rsna", "vindr"])
def test_a_damaged_row_changes_no_other_image(folder, layout):
    (name, text), *_ = SAMPLES[layout].items()
    expected = findings(loaded(folder / name, {name: text.encode()}))
    header, *lines = text.splitlines()
    delimiter, own = (
        ";" if ";" in header else ",",
        lines[-1].replace(";", ",").split(",")[0].split("/", 1)[-1],
    )
    others = {path: found for path, found in expected.items() if own not in path.removeprefix(str(folder))}
    assert others
    for seed in range(ROUNDS // 2):
        chance, cells = random.Random(seed), lines[-1].split(delimiter)
        cells[chance.randrange(1, len(cells))] = chance.choice(ODD_CELLS)
        damaged = "\n".join([header, *lines[:-1], delimiter.join(cells)])
        if manifest := loaded(folder / name, {name: damaged.encode()}):
            assert {path: findings(manifest).get(path) for path in others} == others, damaged[:400]


@pytest.mark.parametrize("name", ["labels.csv.gz", "labels.xlsx"])
def test_a_damaged_archive_is_refused_or_read_as_it_was(folder, name):
    whole = workbook(NAMES) if name.endswith("xlsx") else gzip.compress(NAMES.encode(), mtime=0)
    for seed in range(ROUNDS):
        if manifest := loaded(folder / name, {name: changed_bytes(whole, random.Random(seed))}):
            assert (labels(manifest), list(manifest.patients)) == (["11", "00", "01"], ["1", "2", "2"])


@pytest.mark.parametrize(
    ("x", "y", "expected"),
    [
        *((x, "2", 1210.5) for x in ("1,210.5", "1.210,5", "1\xa0210,5", "1'210.5", "\uff11210.5")),
        ("1.210", "2.5", 1.21),
        ("1,210", "2,5", 1.21),
        ("1.210", "2,5", None),
        ("1,210", "2", None),
        ("1,210,5", "2", None),
    ],
)
def test_a_box_number_is_read_right_or_refused(folder, x, y, expected):
    manifest = loaded(folder, {"labels.csv": f"path;label;x;y;w;h\na.png;A;{x};{y};3;4\n".encode()})
    assert (manifest and manifest.boxes[str(folder / "a.png")][0].x) == expected


def test_a_workbook_with_a_damaged_part(folder):
    whole = workbook(NAMES)
    changed = (changed_part(whole, random.Random(seed)) for seed in range(2 * ROUNDS))
    outcomes = {loaded(folder / "labels.xlsx", {"labels.xlsx": content}) is None for content in changed}
    assert outcomes == {True, False}
