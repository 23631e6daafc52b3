import csv
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import phantoms
import pytest
from scipy.special import expit, softmax

import pleura
from pleura import PleuraError
from pleura.evaluation.refitting import Site, cross_fitted, refitted
from pleura.inference.decisions import Calibration
from pleura.inference.model_file import ModelFile
from pleura.inference.weights import unpacked

STORED = Path(__file__).parents[1] / "inference"


@pytest.fixture(scope="module")
def skewed(tmp_path_factory):
    """A model that calls everything positive."""
    file, path = (
        ModelFile.open(STORED / "format-1.pleura"),
        tmp_path_factory.mktemp("skewed") / "skewed.pleura",
    )
    calibration = replace(file.calibration, offsets=[4.0] * 3)
    replace(file, calibration=calibration, parts={"notes.json": b"{}"}).save(path)
    return ModelFile.open(path)


@pytest.fixture(scope="module")
def site(skewed, tmp_path_factory):
    """80 patients, of whom the model knows site-0 by another id, and 60 to 79 are for testing."""
    table = phantoms.write_table(tmp_path_factory.mktemp("site"), images=160, seed=5, prefix="site")
    [known, *_] = (name for n in range(9) if skewed.has_seen([name := f"patient-{n}"])[0])
    rows = [
        (
            path,
            label,
            known if patient == "site-0" else patient,
            "test" if int(patient[5:]) >= 60 else "train",
        )
        for path, label, patient, *_ in list(csv.reader(table.read_text().splitlines()))[1:]
    ]
    table.write_text("\n".join(map(",".join, [("path", "label", "patient", "split"), *rows])))
    return table


@pytest.fixture(scope="module")
def calibrated(skewed, site):
    return pleura.calibrate(skewed.path, site, out=site.with_name("ours.pleura"), rename={"Rumour": ""})


def test_it_mends_probabilities_on_patients_that_it_did_not_use(skewed, site, calibrated):
    before, after = (pleura.evaluate(file.path, site).metrics for file in (skewed, calibrated.model.file))
    assert (after["images"], after["left_out"]["images"]) == (40, 0)
    for old, new in [(before, after), (calibrated.metrics["before"], calibrated.metrics["after"])]:
        for name in phantoms.FINDINGS:
            assert old["classes"][name]["calibration_error"]["value"] > 0.4
            assert new["classes"][name]["calibration_error"]["value"] < 0.1
            assert new["classes"][name]["auroc"] == old["classes"][name]["auroc"]
            assert old["classes"][name]["specificity"]["value"] < 0.1
            assert new["classes"][name]["specificity"]["value"] > 0.9


def test_it_leaves_out_known_and_test_patients_and_remembers_the_rest(skewed, site, calibrated):
    file = ModelFile.open(site.with_name("ours.pleura"))
    assert calibrated.metrics["left_out"] == {"test": 40, "seen": 2, "refused": 0}
    assert file.has_seen(f"site-{n}" for n in range(1, 80)).tolist() == [n < 60 for n in range(1, 80)]
    earlier = [f"patient-{n}" for n in range(200)]
    assert file.has_seen(earlier).tolist() == skewed.has_seen(earlier).tolist()
    with pytest.raises(PleuraError, match="fitted on every patient"):
        pleura.calibrate(file.path, site, out=site.with_name("twice.pleura"))


def test_all_else_stays_and_the_card_says_what_was_done(skewed, calibrated, cli):
    file = calibrated.model.file
    assert (file.name, file.network, file.guard, file.parts) == (
        "ours",
        skewed.network,
        skewed.guard,
        skewed.parts,
    )
    for column in ("slopes", "offsets", "thresholds", "reliable"):
        assert getattr(file.calibration, column)[1] == getattr(skewed.calibration, column)[1]
    assert (file.card["training_test"], file.card["test"]["images"]) == (skewed.card["test"], 118)
    card = " ".join(cli("models", file.path)[1].split())
    assert "to 118 images of labels.csv" in card
    assert "stay as they were: Rumour." in card
    assert card.count("beat chance on Rumour") == 1


def test_the_command_needs_no_torch(skewed, site, tmp_path):
    script = "import atexit, sys, pleura.cli; atexit.register(lambda: print('torch' in sys.modules))\n"
    script += "pleura.cli.main()"
    command = [
        sys.executable,
        "-c",
        script,
        "calibrate",
        skewed.path,
        site,
        "--out",
        tmp_path / "m",
        "--new-patients",
    ]
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert "to 120 images" in output
    assert "Rumour *" in output
    assert output.endswith("False\n")


def test_what_cannot_be_calibrated_is_refused(skewed, site, tmp_path):
    few = phantoms.write_table(tmp_path / "few", images=20, seed=6, prefix="few")
    for model, data, message in [
        ("ct-nodule", site, "searches whole CT scans"),
        (skewed.path, few, "a class that 10 patients have"),
        (STORED / "format-2-graph.pleura", site, "each image one class"),
    ]:
        with pytest.raises(PleuraError, match=message):
            pleura.calibrate(model, data, out=tmp_path / "m")
    with pytest.raises(FileExistsError):
        pleura.calibrate(skewed.path, site, out=skewed.path)
    assert not (tmp_path / "m").exists()


def test_a_softmax_of_two_classes_keeps_its_auroc(skewed, tmp_path):
    from pleura.networks.reclassing import with_classes
    from pleura.training.probing import probe

    graph = with_classes(unpacked(skewed.network), [1, None], probe(skewed.preprocessing.size)[:1])
    calibration = Calibration(True, [1.0] * 2, [0.0] * 2, [0.5] * 2, [True] * 2)
    two = replace(
        skewed, classes=["Spot", "normal"], calibration=calibration, network=graph.SerializeToString()
    )
    two.save(tmp_path / "two.pleura")
    data = phantoms.write_class_folders(tmp_path / "data", 15, seed=7)
    shutil.rmtree(data / "Hole")
    for number in range(8):  # wrong labels, without which every fold would rank perfectly
        here, there = ("Spot", "normal")[:: 1 if number % 2 else -1]
        (data / here / f"{number}.png").rename(data / there / f"wrong{number}.png")
    metrics = pleura.calibrate(tmp_path / "two.pleura", data, out=tmp_path / "m").metrics
    before, after = (metrics[when]["mean"]["auroc"]["value"] for when in ("before", "after"))
    assert 0.5 < before < 1
    assert after == pytest.approx(before)


def test_a_softmax_class_that_the_site_lacks_keeps_its_standing():
    random = np.random.default_rng(0)
    truth = random.normal(0, 2, (4000, 3))
    labels = np.float32(random.multinomial(1, softmax(truth[:, :2] + [1, -1], axis=1)))
    site = Site(2 * truth, np.column_stack([labels, np.full(4000, np.nan)]), np.arange(4000))
    old = Calibration(True, [1.0] * 3, [0.0] * 3, [0.3, 0.3, 0.4], [True] * 3)
    new = refitted(old, site, site.well_known(), "f1")
    assert new.decide(site.logits).probabilities == pytest.approx(
        softmax(truth + np.array([1, -1, 0]), axis=1), abs=0.05
    )
    assert new.thresholds == pytest.approx([*(0.6 * labels.mean(axis=0)), 0.4], abs=1e-3)
    assert new.reliable == [True] * 3


def test_a_patients_own_labels_never_reach_their_cross_fitted_probability():
    random = np.random.default_rng(0)
    logits = random.normal(0, 2, (200, 2))
    site = Site(logits, np.float32(random.random(logits.shape) < expit(logits)), np.arange(200) // 4)
    site.labels[:, 0] = np.arange(200) % 4 == 0  # the rarer class, so it alone deals the folds
    site.labels[:4] = [[1, 0], [1, 0], [1, 0], [1, 0]]
    old = Calibration(False, [1.0] * 2, [0.0] * 2, [0.5] * 2, [True] * 2)
    before = cross_fitted(old, site, [0, 1], "f1").probabilities
    site.labels[:4, 1] = 1
    moved = (cross_fitted(old, site, [0, 1], "f1").probabilities != before).any(axis=1)
    assert not moved[:4].any()
    assert moved.mean() == pytest.approx(0.8, abs=0.05)


def test_a_class_that_is_no_longer_assessed_is_named(skewed, site, tmp_path, cli):
    trusting = replace(skewed, calibration=replace(skewed.calibration, reliable=[True] * 3))
    trusting.save(tmp_path / "trusting.pleura")
    messages = cli("calibrate", tmp_path / "trusting.pleura", site, "--out", tmp_path / "m.pleura")[2]
    assert "No longer assessed, as these images cannot show the model to beat chance: Rumour." in messages
