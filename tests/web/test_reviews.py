import io
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path
from urllib.parse import unquote
from zipfile import ZipFile

import numpy as np
import pytest
import SimpleITK
from imaging.made_files import FILM_12, SCAN, save_dicom, save_series
from reports.made_results import ball_scan, finding, save_scan
from web.served import added, film, scored, tree

from pleura.datasets.loading import load_data
from pleura.errors import PleuraError
from pleura.imaging.reader import read_image
from pleura.inference.results import Result
from pleura.web.reviews import Review, Reviews

FORMAT_1 = Path(__file__).with_name("reviews-format-1.sqlite")  # which every later release must open


def review(client, case, **findings):
    for name, present in findings.items():
        query = {"finding": name} | ({} if present is None else {"present": present})
        client.put(f"/api/viewer/cases/{case}/review", params=query).raise_for_status()


def reviews_of(client, case):
    detail = client.get(f"/api/viewer/cases/{case}").json()
    findings = detail["findings"] + detail["otherReviews"]
    return {finding["name"]: finding["present"] for finding in findings if finding["present"] is not None}


def use(client, model):
    client.put("/api/viewer/model", params={"name": model}).raise_for_status()
    scored(client)


def trained_on(client, folder, files, name="labels.csv"):
    """The downloaded table, saved beside the files, as training reads it."""
    for path, content in {**files, name: client.get(f"/api/viewer/downloads/{name}").content}.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(content)
    return load_data(folder / name)


def labels(manifest, folder):
    """Masked ones are left out."""
    return {
        path.removeprefix(f"{folder}/"): {
            n: v for n, v in zip(manifest.classes, row, strict=True) if not np.isnan(v)
        }
        for path, row in zip(manifest.paths, manifest.labels, strict=True)
    }


@pytest.mark.parametrize("last", [True, False])
def test_training_reads_the_labels_with_unreviewed_findings_masked(client, tmp_path, last):
    files = {"ward/a.png": film(1), "ward/icu/a.png": film(2), '=b, "c".png': film(3), "unseen.png": film(4)}
    first, second, third, _ = added(client, files)
    review(client, first, Spot=True, Hole=True)
    review(client, second, Spot=False, Rumour=True)
    review(client, second, Spot=None)
    review(client, third, Hole=last)
    assert labels(trained_on(client, tmp_path, files), tmp_path) == {
        "ward/a.png": {"Spot": 1, "Hole": 1},
        "ward/icu/a.png": {"Rumour": 1},
        '=b, "c".png': {"Hole": last},
    }


def test_a_one_label_models_reviews_train_one_label(client, tmp_path):
    files = {"a.png": film(1), "b.png": film(2), "c.png": film(3)}
    use(client, "one-label")
    first, second, third = added(client, files)
    review(client, first, Spot=True, Hole=False)
    review(client, second, normal=True)
    manifest = trained_on(client, tmp_path, files)
    assert manifest.exclusive
    assert labels(manifest, tmp_path) == {
        "a.png": {"normal": 0, "Spot": 1},
        "b.png": {"normal": 1, "Spot": 0},
    }

    review(client, third, Hole=False)
    assert labels(trained_on(client, tmp_path, files), tmp_path) == {
        "a.png": {"Hole": 0, "Spot": 1},
        "b.png": {"Hole": 0, "Spot": 0},
        "c.png": {"Hole": 0},
    }


def test_accepting_a_class_of_a_one_label_model_withdraws_the_others(client):
    use(client, "one-label")
    [case] = added(client, {"a.png": film(1)})
    review(client, case, Spot=True, normal=False, Hole=True)
    assert reviews_of(client, case) == {"Hole": True, "normal": False}
    findings = client.get(f"/api/viewer/cases/{case}").json()["findings"]
    assert {found["name"] for found in findings if found["ruledOut"]} == {"Spot", "normal"}
    assert download(client, "labels.csv")[0] == "path,label a.png,Hole"


def download(client, name):
    """A table's lines, and what the page is to say of it."""
    answer = client.get(f"/api/viewer/downloads/{name}").raise_for_status()
    return " ".join(answer.text.split()), unquote(answer.headers["Pleura-Notes"])


def unpacked(client, folder):
    ZipFile(io.BytesIO(client.get("/api/viewer/downloads/training-set.zip").content)).extractall(folder)
    return load_data(folder)


@pytest.fixture
def plant(client, scorer, monkeypatch):
    """Gives every scan these findings, each on its slice."""

    def planted(**slices):
        def examine(path, volume, *_):
            findings = [finding(name, 0.9, slice=index) for name, index in slices.items()]
            return Result(path, "ok", "planted", volume.width, volume.height, findings, slices=len(volume.hu))

        monkeypatch.setattr(scorer.model("planted"), "examine_volume", examine)
        use(client, "planted")

    return planted


@pytest.mark.parametrize("name", ["labels.csv", "all-labels.csv", "training-set.zip"])
@pytest.mark.parametrize("loose", [False, True])
def test_a_series_reviews_train_as_the_slices_that_were_shown(client, plant, tmp_path, name, loose):
    plant(nodule=3, Mass=0, malignant=None, normal=1)
    save_series(tmp_path / "ct", SCAN[::-1], step=(0, 0, -2.5), PatientID="ROE")
    files = {path.removeprefix("ct/" * loose): content for path, content in tree(tmp_path / "ct").items()}
    [case] = added(client, files)
    review(client, case, nodule=True, Mass=True, malignant=False)
    folder = tmp_path / "saved"
    manifest = unpacked(client, folder) if name.endswith("zip") else trained_on(client, folder, files, name)
    assert {
        read_image(folder / path).hu.tobytes(): row for path, row in labels(manifest, folder).items()
    } == {
        SCAN[3].tobytes(): {"nodule": 1},
        SCAN[0].tobytes(): {"Mass": 1},
        SCAN[2].tobytes(): {"malignant": 0},
    }
    assert len(set(manifest.patients)) == 1

    whole = download(client, "labels.csv")[0]
    review(client, case, normal=False)  # which says nothing of its most normal slice
    assert download(client, "labels.csv")[0] == whole
    assert f"leaves out {'series' if loose else 'ct'}:" in download(client, "labels.csv")[1]


@pytest.mark.parametrize("kind", ["nifti", "coronal"])
def test_a_slice_without_a_file_of_its_own_is_written_out(client, plant, tmp_path, kind):
    plant(nodule=8, Mass=6)
    (tmp_path / "ct").mkdir()
    if kind == "nifti":
        scan = SimpleITK.GetImageFromArray(ball_scan().hu)
        scan.SetSpacing(ball_scan().spacing[::-1])
        SimpleITK.WriteImage(scan, tmp_path / "ct" / "a.nii.gz")
    else:
        save_scan(tmp_path / "ct", axes=(1, 0, 2))
    [case] = added(client, tree(tmp_path / "ct"))
    review(client, case, nodule=True, Mass=False)
    assert "no file of yours" in client.get("/api/viewer/downloads/labels.csv").json()["detail"]
    manifest = unpacked(client, tmp_path / "set")
    images = [read_image(path) for path in manifest.paths]
    np.testing.assert_array_equal([image.hu for image in images], ball_scan().hu[[8, 6]])
    assert images[0].spacing == (0.5, 0.75)
    assert manifest.patients[0] == manifest.patients[1]


def test_the_sample_film_comes_only_with_the_images(client, tmp_path):
    sent = client.post("/api/viewer/cases", params={"sample": True}, files={"files": ("RG1.png", film(1))})
    [own] = added(client, {"a.png": film(2)})
    for case in (*sent.json()["ids"], own):
        review(client, case, Spot=True)
    for name in ("labels.csv", "all-labels.csv"):
        table, notes = download(client, name)
        assert table == "path,Spot a.png,1"
        assert "leaves out RG1.png" in notes
    assert len(unpacked(client, tmp_path).paths) == 2


def test_a_class_has_one_spelling_in_every_table(client, plant, tmp_path):
    plant(spot=1)
    [earlier] = added(client, {"a.png": film(1)})
    review(client, earlier, Spot=True)
    client.delete("/api/viewer/cases")
    save_series(tmp_path / "ct")
    review(client, *added(client, tree(tmp_path / "ct")), spot=True)
    for name in ("labels.csv", "all-labels.csv"):
        assert download(client, name)[0].startswith("path,patient,Spot ")


def test_images_of_one_name_never_take_each_others_labels(client, tmp_path):
    first, second, third = added(client, [("a.png", film(1)), ("a.png", film(2)), ("b.png", film(3))])
    review(client, first, Spot=True)
    review(client, second, Hole=True)
    review(client, third, Hole=False)
    manifest = trained_on(client, tmp_path, {"a.png": film(1), "b.png": film(3)})
    assert (list(labels(manifest, tmp_path)), len(manifest.skipped)) == (["b.png"], 2)

    assert "will skip a.png" in download(client, "labels.csv")[1]

    packed = labels(unpacked(client, tmp_path / "set"), tmp_path)
    assert {(tmp_path / path).read_bytes(): found for path, found in packed.items()} == {
        film(1): {"Spot": 1},
        film(2): {"Hole": 1},
        film(3): {"Hole": 0},
    }


def test_a_patients_films_share_a_pseudonym(client, tmp_path):
    use(client, "planted")
    patients = {"a.dcm": "ROE-17", "b.dcm": "ROE-17", "c.dcm": "ROE-18"}
    files = {
        name: save_dicom(tmp_path / name, FILM_12, PatientID=p).read_bytes() for name, p in patients.items()
    }
    for case in added(client, files):
        review(client, case, Spot=True)
    first, second, third = trained_on(client, tmp_path, files).patients
    assert first == second != third
    assert "ROE" not in (tmp_path / "labels.csv").read_text()


def test_reviews_outlast_a_change_of_model_a_restart_and_a_new_name(serve, tmp_path):
    client = serve()
    [case] = added(client, {"a.png": film(1)})
    review(client, case, Spot=True, Rumour=False)
    use(client, "one-label")
    assert reviews_of(client, case) == {"Spot": True, "Rumour": False}
    client.stop()

    client = serve()
    stale = client.put(f"/api/viewer/cases/{case}/review", params={"finding": "Spot", "present": False})
    assert stale.status_code == client.get("/api/viewer/downloads/labels.csv").status_code == 404
    saved = trained_on(client, tmp_path, {"a.png": film(1)}, "all-labels.csv")
    assert labels(saved, tmp_path) == {"a.png": {"Spot": 1, "Rumour": 0}}
    renamed, other = added(client, {"renamed.png": film(1), "a.png": film(2)})
    assert (reviews_of(client, renamed), reviews_of(client, other)) == ({"Spot": True, "Rumour": False}, {})


def test_two_servers_add_to_one_file(serve):
    one, other = serve(), serve()
    [case] = added(one, {"a.png": film(1)})
    assert added(other, {"a.png": film(1)}) == [case]
    review(one, case, Spot=True)
    review(other, case, Hole=False)
    assert reviews_of(one, case) == {"Spot": True, "Hole": False}


def test_the_files_format_is_checked(tmp_path):
    def opened(script):
        with closing(sqlite3.connect(tmp_path / "reviews")) as database:
            database.executescript(script)
        return closing(Reviews(tmp_path / "reviews"))

    shutil.copy(FORMAT_1, tmp_path / "reviews")
    with opened("") as reviews:
        assert reviews.all() == [
            Review("d1", "a.png", "p1", "Spot", True, ["Hole"], "m", "a.png", None),
            Review("d2", "ct", "p2", "nodule", False, [], "n", "ct/7.dcm", 3),
        ]
    with pytest.raises(PleuraError, match="needs a newer Pleura"):
        opened("PRAGMA user_version = 1000")
    with pytest.raises(PleuraError, match="no file of Pleura's reviews"):
        opened("PRAGMA application_id = 0")
    (tmp_path / "table.csv").write_text("path,label\n" * 20)
    with pytest.raises(PleuraError, match="not a database"):
        Reviews(tmp_path / "table.csv")
