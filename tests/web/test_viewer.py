"""What the page asks of the server."""

import io
import json
from zipfile import ZipFile

import numpy as np
import pydicom
from imaging.made_files import FILM_12, SCAN, save_dicom, save_series
from web.served import SMALL_MODEL, added, film, scored, tree


def pixels(client, case, index=0):
    about = client.get(f"/api/viewer/cases/{case}/film").json()
    content = client.get(f"/api/viewer/cases/{case}/pixels", params={"index": index}).content
    return np.frombuffer(content, about["type"]).reshape(about["rows"], about["columns"]), about


def test_a_film_keeps_the_values_outside_its_own_window(client, tmp_path):
    stored = np.arange(4096, dtype=np.uint16).reshape(32, 128)
    file = save_dicom(tmp_path / "a.dcm", stored, WindowCenter=2048, WindowWidth=1024)
    values, about = pixels(client, *added(client, {"a.dcm": file.read_bytes()}))
    assert np.array_equal(np.rint(values * (4095 / 65535)), stored)
    assert np.allclose(np.multiply(about["window"], 4095 / 65535), [1536, 2560], atol=2.1)


def test_a_scan_comes_in_hounsfield_units(client, tmp_path):
    save_series(tmp_path / "scan")
    [case] = added(client, tree(tmp_path / "scan"))
    values, about = pixels(client, case, 3)
    assert np.array_equal(values, SCAN[3])
    assert (about["slices"], about["spacing"]) == (5, [0.5, 0.75])
    assert client.get(f"/api/viewer/cases/{case}/pixels", params={"index": 5}).status_code == 404


def test_only_changes_are_sent_and_a_repeated_file_is_kept_once(client):
    [case] = added(client, {"a.png": film(1)})
    known = client.get("/api/viewer/cases").json()
    assert added(client, {"a.png": film(1)}) == [case]
    [other] = added(client, {"b.png": film(2)})
    news = client.get("/api/viewer/cases", params={"epoch": known["epoch"], "since": known["version"]}).json()
    assert [line["id"] for line in news["cases"]] == [other]
    client.delete(f"/api/viewer/cases/{other}")
    assert [line["id"] for line in scored(client)] == [case]
    assert [path.name for path in client.scratch.rglob("*.png")] == ["a.png"]


def test_tables_are_those_of_the_command_line(client, cli, tmp_path, monkeypatch):
    (tmp_path / "ward").mkdir()
    for name, content in {"a.png": film(1, "Spot"), "b.png": b"broken"}.items():
        (tmp_path / "ward" / name).write_bytes(content)
    added(client, tree(tmp_path / "ward"))
    monkeypatch.chdir(tmp_path)
    for kind in ("csv", "jsonl"):
        _, output, _ = cli("predict", "ward", "--model", SMALL_MODEL, "--format", kind)
        assert client.get(f"/api/viewer/downloads/results.{kind}").text == output


def test_the_report_and_dicom_objects_hold_no_path_of_the_server(client, tmp_path, tmp_path_factory):
    client.put("/api/viewer/model", params={"name": "planted"})
    source = save_dicom(tmp_path / "a.dcm", FILM_12, StudyInstanceUID="1.2.9", SeriesInstanceUID="1.2.8")
    added(client, {"ward/a.dcm": source.read_bytes(), "<b>.png": film(1)})
    page = client.get("/api/viewer/downloads/report.html").text
    assert "&lt;b&gt;.png" in page
    assert "A training case" not in page
    assert "leaves other patients' images out" in page
    report, dicom = (
        ZipFile(io.BytesIO(client.get(f"/api/viewer/downloads/{name}.zip").content))
        for name in ("report", "dicom")
    )
    assert json.loads(report.read("results.jsonl").splitlines()[0])["path"] == "ward/a.dcm"
    objects = [pydicom.dcmread(dicom.open(name)) for name in dicom.namelist() if name.endswith(".dcm")]
    assert [one.StudyInstanceUID for one in objects] == ["1.2.9"] * 2
    assert "SR" in [one.Modality for one in objects]
    assert dicom.read("left-out.txt").startswith(b"<b>.png: not a DICOM file")
    contents = [page.encode(), *(one.read(name) for one in (report, dicom) for name in one.namelist())]
    assert not any(bytes(tmp_path_factory.getbasetemp()) in content for content in contents)
