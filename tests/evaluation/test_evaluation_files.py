"""What `evaluate --out` writes, and what it leaves when it dies."""

import csv
import json
import re
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import cv2
import phantoms
import pytest

import pleura
from pleura.inference.loading import ready
from pleura.reports.evaluation import FILES

MODEL = Path(__file__).parents[1] / "inference" / "format-1.pleura"
DYING = """
import os, resource, signal, sys
import pleura.reports.evaluation
scores, data, out = sys.argv[1:]
pleura.evaluate(scores, data)

def die_at(name):
    def watch(event, arguments):
        if event == "os.rename" and os.fspath(arguments[1]).endswith(name):
            os.kill(os.getpid(), signal.SIGKILL)
    sys.addaudithook(watch)

for case, fault in {
    "writing": lambda: die_at("writing/report.html"),
    "moving": lambda: die_at("moving/metrics.json"),
    "full": lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000)),
}.items():
    if not os.fork():
        fault()
        try:
            pleura.evaluate(scores, data, out=f"{out}/killed-{case}", gallery=False)
        except OSError:
            os._exit(2)
        os._exit(0)
    print(os.waitstatus_to_exitcode(os.wait()[1]))
"""


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """With five wrong labels."""
    table = phantoms.write_table(tmp_path_factory.mktemp("films"), images=40, seed=77, prefix="new")
    table.write_text(table.read_text().replace("No Finding", "Spot", 5))
    return table


@pytest.fixture(scope="module")
def evaluated(data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("evaluated")
    return folder, pleura.evaluate(MODEL, data, out=folder)


def test_the_report_shows_errors_of_different_patients_and_says_that_it_holds_images(evaluated):
    folder, evaluation = evaluated
    page = (folder / "report.html").read_text(encoding="utf-8")
    shown = re.findall(r'image/jpeg[^>]*alt="(\d+)\.png">\s*<figcaption><b>(\w+)', page)
    rows = {Path(row["path"]).stem: row for row in csv.DictReader((folder / "predictions.csv").open())}
    assert 0 < len(shown) == len({rows[name]["patient"] for name, _ in shown}) <= 20
    assert all(rows[name][f"{found} label"] != rows[name][f"{found} positive"] for name, found in shown)
    assert "holds patients' images" in page
    assert evaluation.metrics["fingerprint"] in page
    assert json.loads((folder / "metrics.json").read_text())["versions"]["pleura"] == pleura.__version__
    assert {path.name for path in folder.iterdir()} == set(FILES)


def test_a_model_from_elsewhere_has_a_report_and_it_can_be_without_images(data, tmp_path):
    card = {"recipe": "imported", "split": {}, "settings": {}, "limits": [], "unknown_patients": True}
    pleura.evaluate(ready(replace(pleura.load(MODEL).file, card=card)), data, out=tmp_path, gallery=False)
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "first learned from are unknown" in page
    assert not any(said in page for said in ("image/jpeg", "holds patients", "Left out, as", "Training seed"))


def test_pleuras_own_tables_give_the_models_figures(evaluated, data, cli, tmp_path):
    folder, evaluation = evaluated
    (tmp_path / "p.csv").write_text(
        cli("predict", data.parent, "--model", MODEL, "--format", "csv", "--force")[1]
    )
    for table in (folder / "predictions.csv", tmp_path / "p.csv"):
        for name, figures in pleura.evaluate(table, data).metrics["classes"].items():
            expected = evaluation.metrics["classes"][name]
            assert figures["confusion"] == expected["confusion"]
            assert figures["auroc"] == pytest.approx(expected["auroc"], abs=0.01)


def test_the_fingerprint_follows_pixels_labels_and_patients_but_not_paths_or_order(evaluated, data, tmp_path):
    table = Path(shutil.copytree(data.parent, tmp_path / "moved")) / data.name
    header, *lines = data.read_text().splitlines(keepends=True)

    def fingerprint(text):
        table.write_text(header + text)
        return pleura.evaluate(MODEL, table).metrics["fingerprint"]

    text = "".join(reversed(lines))
    found = [fingerprint(text), fingerprint(text.replace("No Finding", "Rumour", 1))]
    found.append(fingerprint(text.replace("new-3,", "other,")))
    cv2.imwrite(str(table.parent / "0.png"), ~cv2.imread(str(table.parent / "0.png")))
    found.append(fingerprint(text))
    assert found[0] == evaluated[1].metrics["fingerprint"]
    assert len(set(found)) == 4


@pytest.mark.skipif(sys.platform != "linux", reason="it forks")
def test_an_evaluation_that_dies_leaves_no_result_and_does_not_block_the_next(data, tmp_path):
    scores = tmp_path / "scores.csv"
    scores.write_text("path,Spot\n" + "".join(f"{row}.png,{row}\n" for row in range(40)))
    (tmp_path / "killed-moving").mkdir()
    (tmp_path / "killed-moving/notes.txt").write_text("mine")
    ended = subprocess.run(
        [sys.executable, "-c", DYING, scores, data, tmp_path], capture_output=True, text=True
    )
    assert ended.stdout.split() == ["-9", "-9", "2"], ended.stderr
    assert not any((tmp_path / "killed-full").iterdir())
    assert not any((tmp_path / "killed-writing").glob("[!.]*"))
    assert (tmp_path / "killed-moving/report.html").exists()
    for folder, own in [(tmp_path / "killed-writing", []), (tmp_path / "killed-moving", ["notes.txt"])]:
        assert not (folder / "metrics.json").exists()
        pleura.evaluate(scores, data, out=folder, gallery=False)
        assert {path.name for path in folder.iterdir()} == {*FILES, *own}
    with pytest.raises(FileExistsError, match="already holds"):
        pleura.evaluate(scores, data, out=folder)
