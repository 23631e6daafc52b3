import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import SimpleITK
from imaging.made_files import FILM_12, SCAN, save_dicom, save_series
from web.served import SMALL_MODEL, added, film, form, tree

from pleura.web import schema


def predict(client, files, **query):
    return client.post("/api/predict", files=form(files), params=query).raise_for_status().json()


@pytest.mark.parametrize(
    ("options", "query"), [([], {}), (["--boxes", "all", "--force"], {"boxes": "all", "force": True})]
)
def test_results_are_those_of_the_command_line(client, cli, tmp_path, monkeypatch, options, query):
    files = {"z.png": film(1, "Spot"), "cut.png": film(2)[:200], "notes.txt": b"text", "empty.png": b""}
    files["a.dcm"] = save_dicom(tmp_path / "a.dcm", FILM_12).read_bytes()
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    monkeypatch.chdir(tmp_path)
    _, output, _ = cli("predict", *files, "--model", SMALL_MODEL, "--format", "jsonl", *options)

    results = predict(client, files, **query)
    assert results == [json.loads(line) for line in output.splitlines()]
    assert [result["status"] for result in results[:4]] == ["ok", "error", "error", "error"]
    assert not list(client.scratch.iterdir())


def test_a_folder_gives_what_the_command_line_finds_in_it(client, tmp_path):
    ward = tmp_path / "ward"
    save_series(ward / "one")
    save_series(ward / "two", prefix="a")
    save_series(ward / "two", SCAN[:3], prefix="b", SeriesInstanceUID="1.2.4")
    for name in ("x.png", "two/x.png", "__MACOSX/x.png"):
        (ward / name).parent.mkdir(exist_ok=True)
        (ward / name).write_bytes(film(1))
    (ward / "one" / "notes.txt").write_text("stray")
    (ward / ".DS_Store").write_text("stray")
    results = predict(client, tree(ward), model="planted")
    assert [(result["path"], result.get("slices")) for result in results] == [
        ("ward/one", 5),
        ("ward/two/series-1", 5),
        ("ward/two/series-2", 3),
        ("ward/two/x.png", None),
        ("ward/x.png", None),
    ]


def test_bare_slices_with_equal_names_form_their_series(client, tmp_path):
    scans = save_series(tmp_path / "a"), save_series(tmp_path / "b", SCAN[:4], SeriesInstanceUID="1.2.4")
    slices = [("IM.dcm", path.read_bytes()) for scan in scans for path in scan]
    results = predict(client, [("x.png", film(1)), *slices, ("DICOMDIR", b"index")], model="planted")
    assert [(result["path"], result.get("slices")) for result in results] == [
        *[("x.png", None), ("series-1", 5), ("series-2", 4)]
    ]


def test_a_series_with_a_gap_is_one_error_without_the_servers_path(client, tmp_path):
    save_series(tmp_path / "scan")[2].unlink()
    [result] = predict(client, tree(tmp_path / "scan"))
    assert result["reason"].startswith("scan: its slices are unevenly spaced")


def test_a_detached_header_finds_its_own_voxels(client, tmp_path):
    SimpleITK.WriteImage(SimpleITK.GetImageFromArray(SCAN), tmp_path / "scan.mhd")
    files = [(name, (tmp_path / name).read_bytes()) for name in ("scan.mhd", "scan.raw")]
    assert [result["slices"] for result in predict(client, files, model="planted")] == [5]
    twice = client.post("/api/predict", files=form(files * 2))
    assert (twice.status_code, twice.json()["detail"][:11]) == (400, "Two headers")


def test_names_come_back_as_they_were_given_and_decide_no_path(client, tmp_path):
    names = ["same.png", "same.png", "../up.png", "a/../../up.png", f"{tmp_path}/abs.png", "same.png/in.png"]
    names += ["Müller 胸.png", 'a "b".png', "=1+1.png", "x" * 400 + ".png", ".hidden.png", ".."]
    films = [film(seed) for seed in range(len(names))]
    results = predict(client, list(zip(names, films, strict=True)), force=True)
    assert [result["path"] for result in results] == names
    alone = predict(client, {f"{number}.png": content for number, content in enumerate(films)}, force=True)
    assert [result["findings"] for result in results] == [result["findings"] for result in alone]
    assert not list(tmp_path.iterdir())
    assert not list(client.scratch.iterdir())


def test_clients_at_once_get_their_own_results(client):
    files = [{f"{seed}.png": film(seed, "Spot")} for seed in range(16)]
    with ThreadPoolExecutor(16) as pool:
        at_once = list(pool.map(lambda one: predict(client, one), files))
    assert at_once == [predict(client, one) for one in files]


def test_similar_cases_carry_no_path(client):
    [result] = predict(client, {"a.png": film(1)}, model="planted")
    assert result["similar"][0] == {"label": "Spot", "similarity": 0.93, "path": None}


def test_a_fault_spoils_one_result_and_logs_no_name(client, scorer, monkeypatch, capsys):
    def fail(path, *_):
        raise RuntimeError(path)

    monkeypatch.setattr(scorer.model("planted"), "examine_image", fail)
    results = predict(client, {"Jane Roe.png": film(1), "b.txt": b"text"}, model="planted")
    assert "internal error (RuntimeError)" in results[0]["reason"]
    assert results[1]["reason"] == "b.txt: not an image in a known format"
    log = capsys.readouterr().err
    assert "in fail" in log
    assert "Roe" not in log


def test_models_cards_and_health(client):
    models = {model["name"]: model for model in client.get("/api/models").json()}
    assert {"auto", "chest-xray", "one-label"} < set(models)
    assert [name for name, model in models.items() if model["default"]] == ["format-1"]
    assert models["format-1"]["not_assessed"] == ["Rumour"]
    assert client.get("/api/models/format-1").json()["recipe"] == "znet"
    assert [client.get(f"/api/models/{name}").json()["name"] for name in models] == list(models)
    assert client.get("/api/models/auto").json()["picks"] == {"images": "chest-xray", "volumes": "ct-nodule"}
    assert '"request_files":5000,' in client.get("/api/health").text
    wrong = client.post("/api/predict", files=form({"a.png": film(1)}), params={"boxes": "some"})
    assert (wrong.status_code, wrong.json()) == (
        422,
        {"detail": "boxes: Input should be 'positive' or 'all'."},
    )
    by_path = client.post("/api/predict", files=form({"a.png": film(1)}), params={"model": str(SMALL_MODEL)})
    assert by_path.status_code == client.get("/api/models/other").status_code == 404


def test_labels_that_are_given_away_bring_a_warning(client, cli, scorer, monkeypatch, tmp_path):
    [case] = added(client, {"a.png": film(1)})
    (tmp_path / "a.png").write_bytes(film(1))
    file = scorer.files["format-1"]
    for auroc, warned in ((0.55, False), (0.99, True)):
        monkeypatch.setitem(file.card, "shortcuts", [{"cue": "source", "above_chance": True, "auroc": auroc}])
        file.save(tmp_path / f"{auroc}.pleura")
        told = [
            client.get("/api/models/format-1").json()["warning"],
            client.get(f"/api/viewer/cases/{case}").json()["warning"],
            cli("predict", tmp_path / "a.png", "--model", tmp_path / f"{auroc}.pleura")[2],
        ]
        assert ["told from source" in " ".join(str(text).split()) for text in told] == [warned] * 3


def test_openapi_describes_every_key_of_a_result(client, tmp_path):
    document = client.get("/openapi.json").json()
    assert set(document["paths"]) == {"/api/predict", "/api/models", "/api/models/{name}", "/api/health"}
    save_series(tmp_path / "scan")
    results = predict(client, tree(tmp_path / "scan") | {"a.png": film(1), "b": b"?"}, model="planted")

    def undescribed(value):
        if isinstance(value, list):
            return [key for item in value for key in undescribed(item)]
        if isinstance(value, schema.Open):
            return [*value.model_extra, *undescribed([field for _, field in value])]
        return []

    assert undescribed([schema.Result.model_validate(result) for result in results]) == []
    assert np.shape(results[0]["findings"][0]["heatmap"]["values"]) == (32, 32)


def test_a_file_sent_under_its_whole_path_is_answered_though_a_folder_is_hidden(client):
    [result] = predict(client, {"/home/.cache/films/a.png": film(1)}, force=True)
    assert (result["path"], result["status"]) == ("/home/.cache/films/a.png", "ok")


def test_the_automatic_choice_scores_a_real_film_as_the_command_line_does(client, cli, sample):
    path = sample("RG1_UNCR.dcm")
    [result] = predict(client, {str(path): path.read_bytes()}, model="auto")
    assert result == json.loads(cli("predict", path, "--format", "jsonl")[1])
    assert (result["model"], result["status"]) == ("chest-xray", "ok")
