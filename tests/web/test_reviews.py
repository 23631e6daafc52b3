import io
import sqlite3
from contextlib import closing
from zipfile import ZipFile

import numpy as np
import pytest
from imaging.made_files import FILM_12, save_dicom
from web.served import added, film, scored

from pleura.datasets.loading import load_data
from pleura.errors import PleuraError
from pleura.web.reviews import Review, Reviews

# A file of format 1, which every later release must open.
FORMAT_1 = """
CREATE TABLE salt (value BLOB NOT NULL);
INSERT INTO salt VALUES (x'00');
CREATE TABLE reviews (
    image TEXT NOT NULL, key TEXT NOT NULL, name TEXT NOT NULL, patient TEXT NOT NULL, finding TEXT NOT NULL,
    present INTEGER NOT NULL, rivals TEXT NOT NULL, model TEXT NOT NULL,
    time TEXT NOT NULL DEFAULT CURRENT_TIMESTAMP, PRIMARY KEY (image, key)
);
INSERT INTO reviews VALUES ('d1', 'spot', 'a.png', 'p1', 'Spot', 1, '["Hole"]', 'm', '2027-01-02 12:00:00');
PRAGMA application_id = 1347179094;
PRAGMA user_version = 1;
"""


def review(client, case, **findings):
    for finding, present in findings.items():
        query = {"finding": finding} | ({} if present is None else {"present": present})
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


def test_images_of_one_name_never_take_each_others_labels(client, tmp_path):
    first, second, third = added(client, [("a.png", film(1)), ("a.png", film(2)), ("b.png", film(3))])
    review(client, first, Spot=True)
    review(client, second, Hole=True)
    review(client, third, Hole=False)
    manifest = trained_on(client, tmp_path, {"a.png": film(1), "b.png": film(3)})
    assert (list(labels(manifest, tmp_path)), len(manifest.skipped)) == (["b.png"], 2)

    ZipFile(io.BytesIO(client.get("/api/viewer/downloads/training-set.zip").content)).extractall(
        tmp_path / "set"
    )
    packed = labels(load_data(tmp_path / "set"), tmp_path)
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

    with opened(FORMAT_1) as reviews:
        assert reviews.all() == [Review("d1", "a.png", "p1", "Spot", True, ["Hole"], "m")]
    with pytest.raises(PleuraError, match="needs a newer Pleura"):
        opened("PRAGMA user_version = 1000")
    with pytest.raises(PleuraError, match="no file of Pleura's reviews"):
        opened("PRAGMA application_id = 0")
    (tmp_path / "table.csv").write_text("path,label\n" * 20)
    with pytest.raises(PleuraError, match="not a database"):
        Reviews(tmp_path / "table.csv")
