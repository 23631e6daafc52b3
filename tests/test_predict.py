"""`pleura predict`, its formats and its folder."""

import csv
import io
import json
import re
import subprocess
import sys

import cv2
import numpy as np
import phantoms
import PIL.Image
import pytest

import pleura
from pleura.inference.heatmaps import HeatMap
from pleura.inference.results import Finding, Result
from pleura.reports import predictions
from pleura.reports.urgency import urgency


@pytest.fixture
def films(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    random = np.random.default_rng(3)
    for name, findings in {"a/clear.jpg": [], "a/film.png": ["Spot"], "b/film.png": ["Hole"]}.items():
        (tmp_path / "in" / name).parent.mkdir(parents=True, exist_ok=True)
        cv2.imwrite(f"in/{name}", phantoms.chest(random, findings)[0])
    (tmp_path / "in/a/cut.png").write_bytes((tmp_path / "in/a/film.png").read_bytes()[:900])
    return tmp_path / "in"


def test_json_lines_have_the_documented_form_and_a_bad_file_stops_nothing(trained, films, cli):
    (films.parent / "empty").mkdir()
    status, output, _ = cli(
        "predict", "empty", "in", "absent.dcm", "--model", trained.folder, "--format", "jsonl"
    )
    empty, clear, cut, spot, hole, absent = map(json.loads, output.splitlines())
    assert status == 1
    assert [one["status"] for one in (empty, clear, cut, spot, hole, absent)] == [
        "error",
        "ok",
        "error",
        "ok",
        "ok",
        "error",
    ]
    assert "no images" in empty["reason"]
    assert "cut.png" in cut["reason"]
    assert (spot["width"], spot["height"], spot["model"]) == (160, 128, "spots")
    flags = [(f["name"], f["positive"], f["reliable"], bool(f["boxes"])) for f in spot["findings"]]
    assert flags == [
        ("Hole", False, True, False),
        ("Rumour", False, False, False),
        ("Spot", True, True, True),
    ]
    assert spot["findings"][2]["boxes"][0].keys() >= {"x", "y", "width", "height", "score"}
    assert np.shape(spot["findings"][2]["heatmap"]["values"]) == (12, 12)


def test_csv_and_the_table_say_the_same(trained, films, cli):
    call = ("predict", "in/b", "--model", trained.folder)
    status, output, _ = cli(*call, "--format", "csv", "--boxes", "all")
    rows = list(csv.DictReader(io.StringIO(output)))
    assert status == 0
    assert [(row["finding"], row["positive"]) for row in rows] == [
        ("Hole", "True"),
        ("Rumour", "False"),
        ("Spot", "False"),
    ]
    assert all(json.loads(row["boxes"]) for row in rows)
    table = cli(*call)[1]
    assert re.search(rf"Hole +{float(rows[0]['probability']):.0%} .* positive", table)
    assert re.search("Rumour +not assessed", table)


def test_the_folder_keeps_equal_names_apart_and_is_never_overwritten(trained, films, cli):
    call = ("predict", "in", "--model", trained.folder, "--out", "out")
    cli(*call)
    out = films.parent / "out"
    page = (out / "report.html").read_text(encoding="utf-8")
    assert [cv2.imread(str(path)).shape for path in out.glob("overlays/*.jpg")] == [(128, 160, 3)] * 2
    assert len((out / "results.jsonl").read_text().splitlines()) == 4
    assert page.index("cut.png") < page.index("film.png") < page.index("clear.jpg")
    assert page.count("not a medical device") == 1
    assert set(re.findall(r'(?:src|href)="(.{5})', page)) == {"data:"}
    status, _, messages = cli(*call)
    assert (status, (out / "report.html").read_text(encoding="utf-8")) == (2, page)
    assert "already holds" in messages


def test_a_long_report_pictures_the_most_urgent_and_lists_the_rest(trained, films, monkeypatch):
    monkeypatch.setattr(predictions, "PICTURED", 1)
    results = [result for result in pleura.report(trained.model, "in", out="out") if result.status == "ok"]
    page = (films.parent / "out" / "report.html").read_text(encoding="utf-8")
    assert re.findall(r'<h2 title="(.*)">', page) == [max(results, key=urgency).path]
    [link] = re.findall(r'href="(.*?)"', page)
    assert (films.parent / "out" / link).is_file()
    assert all(result.path in page for result in results)


def test_urgency_weighs_the_finding_and_ignores_normal():
    def called(name, probability):
        heatmap = HeatMap(np.zeros((1, 1)), None, 1, 1)
        return urgency(
            Result("", "ok", "", findings=[Finding(name, probability, 0.1, True, True, heatmap, [])])
        )

    assert called("Pneumothorax", 0.3) > called("Effusion", 0.3) > called("Hernia", 0.3) > 0
    assert called("NORMAL", 0.99) == called("non_nodule", 0.99) == 0


@pytest.mark.skipif(sys.platform == "win32", reason="no such file names there")
def test_file_names_stay_text(trained, films, cli):
    name = "=1+1 <b>[red]\x1b[2J é.png"
    (films / "b/film.png").rename(name)
    _, output, _ = cli("predict", name, "--model", trained.folder, "--out", "out")
    assert "=1+1 <b>[red]?[2J é.png" in output
    assert "=1+1 &lt;b&gt;" in (films.parent / "out/report.html").read_text(encoding="utf-8")
    assert (films.parent / "out/results.csv").read_text(encoding="utf-8").splitlines()[1].startswith("'=1+1")


def test_a_score_does_not_depend_on_the_other_inputs(trained, films):
    [alone], among = trained.model.predict("in/b/film.png"), trained.model.predict(["in"] * 5)
    assert among[-1].to_dict() == alone.to_dict()


def test_wrong_calls_exit_with_2(films, cli):
    assert cli("predict", "in", "--format", "xml")[0] == 2
    status, _, messages = cli("predict", "in", "--model", "absent")
    assert status == 2
    assert "no model file absent" in messages


def test_predicting_and_evaluating_load_neither_torch_nor_telemetry(trained, planted, tmp_path):
    script = f"""
import sys, pleura
model = pleura.load({str(trained.folder)!r})
pleura.report(model, {str(planted.parent / "0.png")!r}, out={str(tmp_path / "a")!r})
pleura.evaluate(model, {str(planted)!r}, out={str(tmp_path / "b")!r})
print(sorted({{"openvino", "openvino_telemetry", "timm", "torch"}} & sys.modules.keys()))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "['openvino']"


def test_its_own_output_is_never_taken_for_films_or_labels(trained, films):
    pleura.report(trained.folder, "in", out="in")
    pleura.report(trained.folder, "in", out="in/results")
    assert len(trained.model.predict("in")) == 4
    assert pleura.audit("in").manifest.classes == ("a", "b")


def test_someone_elses_overlays_are_kept(trained, films):
    (films / "overlays").mkdir()
    (films / "overlays/mine.txt").touch()
    with pytest.raises(FileExistsError):
        pleura.report(trained.model, "in", out="in")


def test_one_object_is_one_input_and_a_batch_is_never_blended(trained, films):
    three = np.stack([phantoms.chest(np.random.default_rng(seed))[0] for seed in range(3)])
    inputs = [
        three,
        three[[0, 0, 0]],
        PIL.Image.fromarray(three[0]).convert("RGB").quantize(256),
        "",
        b"bytes",
        None,
    ]
    results = [result for one in inputs for result in trained.model.predict(one)]
    assert [result.status for result in results] == ["error", "ok", "ok", "error", "error", "error"]
    assert "list(batch)" in results[0].reason
    assert results[1]["Spot"].probability == pytest.approx(results[2]["Spot"].probability, abs=0.01)
