import shutil

import cv2
import pytest

from pleura import PleuraError, studies
from pleura.storage import locked
from pleura.training import fitting

pytestmark = pytest.mark.usefixtures("undrawn")


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_stopped_study_goes_on_and_gives_the_same_table(table, ridge, tmp_path, monkeypatch):
    whole = studies.cv(table, out=tmp_path / "whole", folds=3, **ridge.options)
    fit = fitting.fit

    def stopping(recipe, task):
        if len(ridge.fits) == 5:
            raise KeyboardInterrupt
        return fit(recipe, task)

    with monkeypatch.context() as patch:
        patch.setattr(fitting, "fit", stopping)
        with pytest.raises(KeyboardInterrupt):
            studies.cv(table, out=tmp_path / "stopped", folds=3, **ridge.options)
    assert not (tmp_path / "stopped" / "table.csv").exists()
    moved = shutil.copytree(table.parent, tmp_path / "moved") / table.name
    as_text = {key: str(value) for key, value in ridge.settings.items()}
    resumed = studies.cv(moved, out=tmp_path / "stopped", folds=3, recipe="znet", settings=as_text)
    assert len(ridge.fits) == 6
    assert resumed.table == whole.table

    studies.cv(table, out=tmp_path / "stopped", folds=[2, 3], **ridge.options)
    assert len(ridge.fits) == 8


def test_another_study_is_refused_and_changes_nothing(table, ridge, tmp_path):
    data, out = shutil.copytree(table.parent, tmp_path / "data") / table.name, tmp_path / "out"
    studies.cv(data, out=out, folds=2, **ridge.options)
    before = contents(out)
    with pytest.raises(FileExistsError, match="holds a study `cv`;"):
        studies.leakage(data, out=out, **ridge.options)
    with pytest.raises(FileExistsError, match="differs in its settings"):
        studies.cv(data, out=out, folds=2, recipe="znet", settings=ridge.settings | {"seed": 1})
    with pytest.raises(FileExistsError, match="with 2 folds, which this one lacks"):
        studies.cv(data, out=out, folds=3, **ridge.options)
    with locked(out), pytest.raises(FileExistsError, match="Another job"):
        studies.cv(data, out=out, folds=2, **ridge.options)

    data.write_text(table.read_text().replace("\n0.png,ill", "\n0.png,normal"))
    with pytest.raises(FileExistsError, match="differs in its data"):
        studies.cv(data, out=out, folds=2, **ridge.options)
    shutil.copy(table, data)
    cv2.imwrite(data.parent / "0.png", cv2.imread(data.parent / "0.png")[::-1])
    with pytest.raises(FileExistsError, match="differs in its data"):
        studies.cv(data, out=out, folds=2, **ridge.options)
    assert contents(out) == before


@pytest.mark.parametrize("name", ["report.html", "table.csv", "model.pleura", "study.json"])
def test_a_users_file_is_never_replaced(table, ridge, tmp_path, name):
    (tmp_path / name).write_text("mine")
    with pytest.raises(FileExistsError, match=name):
        studies.cv(table, out=tmp_path, **ridge.options)
    assert contents(tmp_path) == {tmp_path / name: b"mine"}


def test_other_weights_under_the_same_name_are_trained_anew(table, ridge, tmp_path):
    settings = ridge.settings | {"weights": str(tmp_path / "trunk.safetensors")}
    for weights, fits in (b"first", 2), (b"first", 2), (b"second", 4):
        (tmp_path / "trunk.safetensors").write_bytes(weights)
        studies.cv(table, out=tmp_path / "out", folds=2, recipe="znet", settings=settings)
        assert len(ridge.fits) == fits


def test_a_start_that_failed_leaves_its_folder_free_and_a_damaged_trial_is_named(table, ridge, tmp_path):
    with pytest.raises(PleuraError, match="no longer a number"):
        studies.cv(table, out=tmp_path, folds=2, recipe="znet", settings=ridge.settings | {"lr": 5})
    studies.cv(table, out=tmp_path, folds=2, **ridge.options)
    trial = next(tmp_path.glob("trials/*.npz"))
    trial.write_bytes(trial.read_bytes()[:100])
    with pytest.raises(PleuraError, match=f"{trial.name} is damaged"):
        studies.cv(table, out=tmp_path, folds=2, **ridge.options)


def test_one_plan_serves_every_trial_and_varied_settings_override_it(table, ridge, tmp_path, monkeypatch):
    plans = iter([{"epochs": 7, "depth": 5}, {"epochs": 99}])
    monkeypatch.setattr(
        "pleura.training.planning.planned", lambda given, *_, **__: given.model_copy(update=next(plans))
    )
    for depths in [1], [1, 2]:
        studies.ablate(table, out=tmp_path, vary={"depth": depths}, **ridge.options)
    assert [(fit.recipe.epochs, fit.recipe.depth) for fit in ridge.fits] == [(7, 1), (7, 2)]
