"""Real runs: train, export, predict."""

import csv
import json
import shutil

import cv2
import numpy as np
import phantoms
import pytest

import pleura
from pleura import PleuraError


def rows_of(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize("finding", phantoms.FINDINGS)
def test_a_planted_lesion_is_learned_and_boxed_on_new_films(trained, finding):
    model, random = pleura.load(trained.folder / "model.pleura"), np.random.default_rng(99)
    films = [phantoms.chest(random, [finding]) for _ in range(20)]
    results = model.predict(cv2.resize(film, None, fx=5, fy=5) for film, _ in films)
    hits = []
    for result, (_, boxes) in zip(results, films, strict=True):
        assert [found.name for found in result.positives] == [finding]
        top, (x, y, width, height) = result[finding].boxes[0], np.multiply(boxes[finding], 5)
        centred = 0 < x + width / 2 - top.x < top.width and 0 < y + height / 2 - top.y < top.height
        hits.append(centred and top.width * top.height < 4 * width * height)
    assert sum(hits) >= 18
    assert not any(r.positives for r in model.predict(phantoms.chest(random)[0] for _ in range(20)))


def test_the_run_reports_what_it_learned_and_what_it_could_not(trained):
    metrics = json.loads((trained.folder / "metrics.json").read_text())
    assert (metrics["split"], metrics["images"], metrics["patients"]) == ("test", 80, 40)
    assert metrics["classes"]["Spot"]["auroc"]["low"] > 0.95
    assert {name: c["reliable"] for name, c in metrics["classes"].items()} == {
        "Hole": True,
        "Rumour": False,
        "Spot": True,
    }
    boxes = metrics["boxes"]["iou"]["0.2"]
    assert boxes["top_box"]["mean"]["value"] > 0.8 > 0.3 > boxes["fixed_box"]["mean"]["value"]
    assert trained.model.card["precision"]["f32"]["probability_gap"] < 0.015
    assert "Rumour" in trained.model.card["limits"][-1]
    assert (trained.folder / "report.html").read_text(encoding="utf-8").count("data:image/svg+xml") == 5


def test_evaluate_leaves_out_the_fitted_patients_and_repeats_the_runs_figures(trained, planted):
    metrics = pleura.evaluate(trained.folder, planted).metrics
    assert (metrics["split"], metrics["left_out"]) == ("all", {"images": 320, "patients": 160})
    assert metrics["classes"] == trained.metrics["classes"]


def test_predict_gives_the_probabilities_that_were_evaluated(trained):
    rows = rows_of(trained.folder / "predictions.csv")
    results = pleura.load(trained.folder).predict(row["path"] for row in rows)
    expected = [float(row["Spot probability"]) for row in rows]
    assert [result["Spot"].probability for result in results] == pytest.approx(expected, abs=1e-6)
    tested = {row["path"] for row in rows_of(trained.folder / "split.csv") if row["split"] == "test"}
    assert {row["path"] for row in rows} == tested


def test_fitted_patients_are_known_by_id_and_by_picture(trained, tmp_path):
    fitted = next(row for row in rows_of(trained.folder / "split.csv") if row["split"] == "train")
    table = phantoms.write_table(tmp_path, images=30, seed=5, prefix="new")
    shutil.copy(fitted["path"], tmp_path / "0.png")
    table.write_text(table.read_text().replace("new-7,", f"{fitted['patient']},"))
    assert pleura.evaluate(trained.model, table).metrics["left_out"] == {"images": 4, "patients": 2}
    assert pleura.evaluate(trained.model, table, new_patients=True).metrics["left_out"] == {
        "images": 2,
        "patients": 1,
    }


def test_class_folders_train_one_label_with_copies_kept_together(tmp_path, cli):
    data = phantoms.write_class_folders(tmp_path / "data", each=70)
    for number in range(30):
        cv2.imwrite(
            str(data / "Spot" / f"copy-{number}.jpg"), cv2.imread(str(data / "Spot" / f"{number}.png"))
        )
    (data / "Hole" / "broken.png").write_bytes(b"\x89PNG")
    settings = phantoms.tiny_settings(epochs=25, sharpness=1, loss="plain", validation=0.15)
    status, output, messages = cli(
        "train", data, "--out", tmp_path / "run", *(f"--set={k}={v}" for k, v in settings.items())
    )
    assert status == 1
    assert "broken.png" in messages
    assert "Balanced accuracy" in output
    split = {row["path"]: row["split"] for row in rows_of(tmp_path / "run" / "split.csv")}
    assert all(
        split[str(data / "Spot" / f"copy-{n}.jpg")] == split[str(data / "Spot" / f"{n}.png")]
        for n in range(30)
    )
    assert split[str(data / "Hole" / "broken.png")] == "skipped"
    random = np.random.default_rng(7)
    results = pleura.load(tmp_path / "run").predict([phantoms.chest(random, ["Hole"])[0] for _ in range(40)])
    assert sum([finding.name for finding in result.positives] == ["Hole"] for result in results) >= 34
    assert sum(finding.probability for finding in results[0].findings) == pytest.approx(1)


def test_an_existing_run_is_not_overwritten(trained, planted):
    with pytest.raises(FileExistsError, match="already holds"):
        pleura.train(planted, out=trained.folder, settings=phantoms.tiny_settings())


def test_hopeless_runs_stop_without_a_model(planted, tmp_path):
    with pytest.raises(PleuraError, match="no longer a number"):
        pleura.train(planted, out=tmp_path, settings=phantoms.tiny_settings(lr=1e30, epochs=2))
    with pytest.raises(PleuraError, match="10 readable images"):
        pleura.train(
            phantoms.write_table(tmp_path / "few", 10), out=tmp_path, settings=phantoms.tiny_settings()
        )
    assert not (tmp_path / "model.pleura").exists()
