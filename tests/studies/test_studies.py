import csv
import statistics
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

import pleura
from pleura import PleuraError, studies
from pleura.datasets.loading import load_data
from pleura.inference.model_file import ModelFile, seen_record
from pleura.storage import cache_folder
from pleura.studies.plans import Plan
from pleura.studies.variations import checked_values

pytestmark = pytest.mark.usefixtures("undrawn")


def patients(*parts):
    return {patient for part in parts for patient in part.films.manifest.patients}


@pytest.fixture
def models(table, ridge, tmp_path):
    """Two model files, one fitted on the patients 0-0 to 0-9, and the other on 0-70 to 0-79."""
    done = studies.ablate(table, out=tmp_path / "made", vary={"weight_decay": [0.001, 100]}, **ridge.options)
    paths = []
    for number, trial in enumerate(done.folder.glob("trials/*.trial")):
        file = ModelFile.open(trial)
        seen = seen_record([f"0-{70 * number + one}" for one in range(10)], file.network)
        paths.append(tmp_path / f"{number}.pleura")
        replace(file, name="ridge", seen=seen).save(paths[-1])
    return paths


def test_cv_tests_every_patient_once_with_a_model_that_did_not_see_them(table, ridge, tmp_path):
    done = studies.cv(table, out=tmp_path, folds=[4, 2], **ridge.options)
    everyone = set(load_data(table).patients)
    tested = [
        everyone - patients(fit.task.training, fit.task.validation, fit.task.test) for fit in ridge.fits
    ]
    assert [len(fold) for fold in tested] == pytest.approx([40, 40, 20, 20, 20, 20], abs=2)
    assert sorted(patient for fold in tested[2:] for patient in fold) == sorted(everyone)
    assert not any(patients(fit.task.training) & patients(fit.task.validation) for fit in ridge.fits)

    *folds, mean, spread, pooled = (row for row in done.table.records() if row["Folds"] == 4)
    assert [fold["Patients"] for fold in folds] == [len(fold) for fold in tested[2:]]
    for figure in "AUROC", "Calibration error":
        assert mean[figure] == pytest.approx(statistics.mean(fold[figure] for fold in folds))
        assert spread[figure] == pytest.approx(statistics.stdev(fold[figure] for fold in folds))
    assert (pooled["Images"], pooled["Patients"]) == (160, 80)
    assert pooled["AUROC low"] > 0.85
    for fold in done.results["figures"]["4 folds"].values():
        assert fold["classes"]["ill"]["positives"] == pytest.approx(fold["images"] / 2, abs=2)


def test_ablation_carries_the_best_on_and_tests_only_the_winner(table, ridge, tmp_path):
    vary = {"weight_decay": ["0.001", "100"], "lr": [5, 0.1], "depth": [3, 224]}
    done = studies.ablate(table, out=tmp_path, vary=vary, **ridge.options)
    rows = done.table.records()
    assert rows[1]["AUROC"] > rows[0]["AUROC"]
    assert rows[0]["AUROC less the kept one's"] == pytest.approx(rows[0]["AUROC"] - rows[1]["AUROC"])
    assert done.results["winner"] == {"weight_decay": 100, "lr": 3e-4, "depth": 224}  # ties change nothing
    assert [row["Value"] for row in rows if row["Finding"] == "kept"] == ["100.0", "0.0003", "224"]
    assert rows[2]["Finding"] == "failed: The loss is no longer a number"
    assert [fit.recipe.weight_decay for fit in ridge.fits] == [0.001, 100, 100, 100, 100]

    assert [row["Split"] for row in rows].count("test") == len(list(tmp_path.glob("trials/*.test.npz"))) == 1
    met = set().union(*(patients(*fit.task[:3]) for fit in ridge.fits))
    assert done.results["figures"]["patients"] == 80 - len(met) == 24


def test_a_grid_tries_every_combination_and_a_second_winner_is_owned_up_to(table, ridge, tmp_path):
    studies.ablate(
        table, out=tmp_path, vary={"weight_decay": [0.001], "depth": [1, 2]}, grid=True, **ridge.options
    )
    vary = {"weight_decay": [0.001, 100], "depth": [1, 2]}
    done = studies.ablate(table, out=tmp_path, vary=vary, grid=True, **ridge.options)
    tried = [(fit.recipe.weight_decay, fit.recipe.depth) for fit in ridge.fits]
    assert tried == [(0.001, 1), (0.001, 2), (100, 1), (100, 2)]
    assert any("2 winners met the test split" in note for note in done.notes)


def test_the_papers_ablation_is_the_default_and_a_value_may_need_another():
    plan = Plan.of("deepchestgnn", {}, False)
    assert [len(values) for values in checked_values(plan, None).values()] == [3, 5, 4, 3, 4, 4, 5]
    assert checked_values(plan, {"backbone": ["resnet50"], "freeze": ["yes", "true"]})["freeze"] == [True]


def test_the_papers_protocol_finds_a_disease_in_pictures_that_show_none(pictures, ridge, tmp_path):
    settings = ridge.settings | {"weight_decay": 0.1, "balance": 150, "elastic": 15}
    data = pictures(0, images=100, ill=0.3)
    fair, leaky = studies.leakage(data, out=tmp_path, recipe="znet", settings=settings).table.records()
    assert fair["AUROC low"] < 0.5 < fair["AUROC high"]
    assert leaky["AUROC"] > 0.9
    assert fair["Picture in training"] == fair["Patient in training"] == 0
    assert leaky["Patient in training"] >= leaky["Picture in training"] > 0.85

    films = ridge.fits[1].task.training.films
    assert films.manifest.labels.sum(axis=0).tolist() == [150, 150]
    assert len(set(films.digests)) == 300  # every copy is deformed, each in its own way
    assert {path.suffix for path in tmp_path.glob("trials/*")} == {".json", ".npz"}  # no model
    assert not list(cache_folder().glob("copies/*"))


def test_models_are_compared_on_the_patients_that_neither_saw(table, models, tmp_path):
    first, second = studies.compare(table, out=tmp_path / "out", models=models).table.records()
    paths = [table.parent / f"{row}.png" for row in range(20, 140)]
    aurocs = [
        roc_auc_score(
            np.arange(20, 140) < 80, [one["ill"].probability for one in pleura.load(model).predict(paths)]
        )
        for model in models
    ]
    assert [first["Model"], second["Model"]] == ["ridge", "ridge #2"]
    assert [first["AUROC"], second["AUROC"]] == pytest.approx(aurocs)
    assert second["Lead in AUROC"] == pytest.approx(aurocs[1] - aurocs[0])
    assert 0 < second["DeLong p"] < 1
    assert first["Seconds an epoch"] == 3


def test_backbones_share_a_split_with_each_other_and_a_model_file(table, models, ridge, tmp_path):
    options = {"recipes": ["znet"], "backbones": ["a", "b"], "settings": ridge.settings}
    done = studies.compare(table, out=tmp_path / "out", models=models[:1], **options)
    assert [row["Model"] for row in done.table.rows] == ["ridge", "znet with a", "znet with b"]
    a, b = ridge.fits[-2:]
    assert (a.recipe.backbone, b.recipe.backbone) == ("a", "b")
    assert patients(a.task.training) == patients(b.task.training)
    unseen = {f"0-{one}" for one in range(10, 80)} - patients(*a.task[:3])
    assert {figures["patients"] for figures in done.results["figures"].values()} == {len(unseen)}


def test_noise_starts_from_evaluates_figure_and_falls(table, models, tmp_path):
    damage = {"salt-and-pepper": [1, 0.001], "rotation": [180]}
    rows = studies.noise(table, out=tmp_path / "out", model=models[0], damage=damage).table.records()
    clean, slight, total, turned = (row["AUROC, chain off"] for row in rows)
    assert clean == pytest.approx(pleura.evaluate(models[0], table).metrics["mean"]["auroc"]["value"])
    assert slight == pytest.approx(clean, abs=0.02)
    assert max(total, turned) < 0.65
    assert rows[2]["Change in AUROC, chain off"] == pytest.approx(total - clean)
    assert rows[0]["The chain's lead in AUROC"] == pytest.approx(rows[0]["AUROC, chain on"] - clean)
    assert rows[0]["AUROC, chain on"] != clean


def test_noise_trains_a_recipe_with_its_chain_and_without(table, ridge, tmp_path):
    for qualities in [5], [5, 50]:
        options = {"recipe": "znet", "settings": ridge.settings | {"clahe": 2}, "damage": {"jpeg": qualities}}
        done = studies.noise(table, out=tmp_path, **options)
    assert [fit.task.training.films.preprocessing.clahe for fit in ridge.fits] == [2, 0]
    assert [row["Strength"] for row in done.table.rows] == ["", "50", "5"]


def test_model_files_are_studied_without_pytorch(table, models, tmp_path):
    script = """if True:
        import sys
        sys.modules |= dict.fromkeys(["pydantic", "pleura.recipes", "pleura.training"])
        import pleura.reports.study_plots
        pleura.reports.study_plots.draw = lambda plot: b""
        table, out, *models = sys.argv[1:]
        pleura.study.compare(table, out=out + "/compare", models=models)
        pleura.study.noise(table, out=out + "/noise", model=models[0], damage={"jpeg": [9]})
        assert "torch" not in sys.modules
        pleura.study.cv(table, out=out + "/cv")
    """
    ran = subprocess.run(
        [sys.executable, "-c", script, table, tmp_path, *models], capture_output=True, text=True
    )
    assert 'pip install ".[train]"' in ran.stderr.splitlines()[-1]
    with (tmp_path / "noise" / "table.csv").open() as file:
        assert [row["Damage"] for row in csv.DictReader(file)] == ["none", "jpeg"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("cv --folds 1", "from 2 to 100"),
        ("cv --folds five", "whole numbers"),
        ("ablate --recipe znet", "Say what to vary"),
        ("ablate --vary lr=0.1,fast", "Wrong setting. lr=fast"),
        ("ablate --vary pace=1", "no setting 'pace'"),
        ("ablate --vary lr=", "no values"),
        ("ablate --vary test=0.1,0.2", "cannot be varied"),
        ("ablate --vary lr=1 --by luck", "cannot choose by 'luck'"),
        ("noise", "either --model or --recipe"),
        ("noise --model chest-xray --damage fog", "no damage 'fog'"),
        ("noise --model chest-xray --damage gaussian=nan", "above 0, up to 1"),
        ("noise --model chest-xray --set lr=1", "Settings are for recipes"),
        ("compare --recipe znet", "two or more"),
        ("compare --model ct-nodule --model chest-xray", "whole CT scans"),
    ],
)
def test_a_wrong_request_is_refused_before_any_work(cli, table, tmp_path, arguments, message):
    status, _, said = cli("study", *arguments.split(), table, "--out", tmp_path / "out")
    assert (status, message in said) == (2, True), said
    assert not (tmp_path / "out").exists()


def test_too_few_patients_for_the_folds_are_refused_before_training(pictures, ridge, tmp_path):
    for ill, folds, message in (0.5, 7, "cannot fill 7 folds"), (0.25, 4, "both positive and negative"):
        data = pictures(35, images=24, ill=ill)
        with pytest.raises(PleuraError, match=message):
            studies.cv(data, out=tmp_path, folds=folds, **ridge.options)
    assert not ridge.fits
