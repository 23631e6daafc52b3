from collections import Counter

import pytest
from datasets.label_files import files, labels, touch, write
from PIL import Image

from pleura.datasets.loading import load_data
from pleura.errors import PleuraError


@pytest.fixture
def nih(tmp_path):
    write(
        tmp_path / "Data_Entry_2017_v2020.csv",
        "Image Index,Finding Labels,Follow-up #,Patient ID,Patient Age,Patient Gender,View Position",
        "00000005_000.png,No Finding,0,5,58,F,PA",
        "00000006_001.png,Infiltration,1,6,60,M,AP",
        "00000007_000.png,Mass,0,7,61,M,AP",
        images="images_001/images/00000005_000.png images_002/images/00000006_001.png",
    )
    write(
        tmp_path / "BBox_List_2017.csv",
        "Image Index,Finding Label,Bbox [x,y,w,h],,,",
        "00000006_001.png,Infiltrate,100,200,40,80",
        "00000007_000.png,Mass,800,800,100,100",
    )
    return tmp_path


def test_part_of_chestxray14(nih):
    manifest = load_data(nih)
    assert (len(manifest.classes), manifest.exclusive) == (14, False)
    assert labels(manifest) == ["0" * 14, "00000000100000"]
    assert (list(manifest.patients), list(manifest.splits)) == (["nih-5", "nih-6"], ["", ""])
    details = {name: column[0] for name, column in manifest.details.items()}
    assert details == {"source": "nih", "modality": "xray", "view": "PA", "sex": "F", "age": "58"}
    assert manifest.boxes == {manifest.paths[1]: [("Infiltration", 100, 200, 40, 80)]}
    assert [row.path for row in manifest.skipped] == ["00000007_000.png"]
    assert "NIH Clinical Center" in manifest.credit


def test_official_lists(nih):
    write(nih / "train_val_list.txt", "00000005_000.png")
    write(nih / "test_list.txt", "00000006_001.png")
    assert list(load_data(nih / "Data_Entry_2017_v2020.csv").splits) == ["train", "test"]


@pytest.mark.parametrize(("side", "box"), [(1024, (100, 200, 40, 80)), (512, (50, 100, 20, 40))])
def test_boxes_follow_a_shrunken_copy(nih, side, box):
    film = nih / "images_002/images/00000006_001.png"
    Image.new("L", (side, side)).save(film)
    assert load_data(nih).boxes == {str(film): [("Infiltration", *box)]}


def test_other_readings_of_its_films(nih):
    header = "Image Index,Finding Labels,Patient ID,Fracture,Hernia"
    manifest = load_data(write(nih / "read.csv", header, "00000005_000.png,Mass,5,YES,NO"))
    assert (manifest.classes, labels(manifest)) == (("Fracture", "Hernia"), ["10"])
    assert list(manifest.patients) == ["nih-5"]


def test_chexpert(tmp_path):
    header = "Path,Sex,Age,Frontal/Lateral,AP/PA,No Finding,Edema,Fracture"
    for split, patient, cells in (("train", 1, "Frontal,AP,,-1.0,"), ("valid", 2, "Lateral,,0.0,1.0,0.0")):
        path = f"{split}/patient0000{patient}/study1/view1.jpg"
        write(tmp_path / f"{split}.csv", header, f"CheXpert-v1.0/{path},Female,68,{cells}", images=path)
    write(tmp_path / "train_cheXbert.csv", header, "x,,,,,,,")
    manifest = load_data(tmp_path)
    assert (manifest.classes, labels(manifest)) == (("Edema", "Fracture"), ["?0", "10"])
    assert (list(manifest.patients), list(manifest.splits)) == (
        ["chexpert-1", "chexpert-2"],
        ["train", "val"],
    )
    assert list(manifest.details["view"]) == ["AP", "LATERAL"]
    assert labels(load_data(tmp_path, uncertain="positive", blank="mask")) == ["1?", "10"]


def test_mimic(tmp_path):
    header = "subject_id,study_id,Edema,Enlarged Cardiomediastinum,No Finding"
    write(tmp_path / "mimic-cxr-2.0.0-chexpert.csv", header, "1001,51,1.0,,", "1102.0,52.0,,-1.0,")
    with pytest.raises(PleuraError, match="labels studies, not images"):
        load_data(tmp_path)
    images = ["files/p10/p1001/s51/a.jpg", "files/p10/p1001/s51/b.jpg", "files/p11/p1102/s52/c.jpg"]
    touch(tmp_path, *images)
    metadata = "a,1001,51,PA", "b,1001,51,LATERAL", "d,1102,53,AP", "c,1102,52,AP"
    write(tmp_path / "mimic-cxr-2.0.0-metadata.csv", "dicom_id,subject_id,study_id,ViewPosition", *metadata)
    split = "c,52,1102,validate", "a,51,1001,train", "b,51,1001,train"
    write(tmp_path / "mimic-cxr-2.0.0-split.csv", "dicom_id,study_id,subject_id,split", *split)
    manifest = load_data(tmp_path)
    assert (files(manifest, tmp_path), labels(manifest)) == (images, ["10", "10", "0?"])
    assert list(manifest.patients) == ["mimic-1001", "mimic-1001", "mimic-1102"]
    assert list(manifest.splits) == ["train", "train", "val"]
    assert list(manifest.details["view"]) == ["PA", "LATERAL", "AP"]
    assert "does not label" in manifest.skipped[0].reason


def test_rsna(tmp_path):
    rows = "a,,,,,0", "b,1.0,2.0,3.0,4.0,1", "b,5.0,6.0,7.0,8.0,1"
    table = tmp_path / "stage_2_train_labels.csv"
    write(table, "patientId,x,y,width,height,Target", *rows, images="films/a.dcm films/b.dcm")
    write(tmp_path / "stage_2_detailed_class_info.csv", "patientId,class", "a,Normal")
    manifest = load_data(tmp_path)
    assert (labels(manifest), list(manifest.patients)) == (["0", "1"], ["rsna-a", "rsna-b"])
    assert manifest.boxes == {manifest.paths[1]: [("Pneumonia", 1, 2, 3, 4), ("Pneumonia", 5, 6, 7, 8)]}


def test_vindr(tmp_path):
    a, b, c = (letter * 32 for letter in "abc")
    touch(tmp_path, f"train/{a}.dicom", f"train/{b}.dicom", f"test/{c}.dicom")
    corners = "x_min,y_min,x_max,y_max"
    rows = f"{a},R1,No finding,,,,", f"{b},R1,ILD,10,20,40,60", f"{b},R2,No finding,,,,"
    write(tmp_path / "annotations/annotations_train.csv", f"image_id,rad_id,class_name,{corners}", *rows)
    write(tmp_path / "annotations/annotations_test.csv", f"image_id,class_name,{corners}", f"{c},ILD,1,1,2,2")
    manifest = load_data(tmp_path)
    assert (manifest.classes, labels(manifest)) == (("ILD",), ["1", "0", "1"])
    assert list(manifest.splits) == ["test", "train", "train"]
    assert manifest.boxes[manifest.paths[2]] == [("ILD", 10, 20, 30, 40)]

    (tmp_path / f"train/{b}.dicom").unlink()
    Image.new("L", (32, 32)).save(tmp_path / f"train/{b}.png")
    assert load_data(tmp_path / "annotations/annotations_train.csv").boxes == {}


def test_real_chestxray14(real_data):
    manifest = load_data(real_data / "nih")
    assert Counter(manifest.splits) == {"train": 3304, "test": 1196}
    assert (len(manifest.boxes), sum(map(len, manifest.boxes.values()))) == (440, 485)
    assert max(box.x + box.width for boxes in manifest.boxes.values() for box in boxes) <= 384
    read = load_data(real_data / "nih/radiologist_labels.csv")
    assert (len(read), len(read.classes)) == (386, 16)
    assert set(read.patients) <= set(manifest.patients[manifest.splits == "test"])


@pytest.mark.parametrize(
    ("name", "images", "classes"),
    [
        ("ten-class.csv", 3534, 10),
        ("four-class.csv", 3739, 4),
        ("lidc-nodules", 1274, 2),
        ("luna16-patches", 4728, 2),
        ("shenzhen", 550, 2),
        ("dicom", 5, 1),
    ],
)
def test_real_sets(real_data, name, images, classes):
    manifest = load_data(real_data / name)
    assert (len(manifest), len(manifest.classes), manifest.skipped) == (images, classes, ())


def test_a_blank_in_chestxray14_is_not_normal(nih):
    table = write(nih / "t.csv", "Image Index,Finding Labels", "00000005_000.png,", "00000006_001.png,Mass")
    assert "00000005_000.png has no label" in load_data(table).skipped[0].reason
