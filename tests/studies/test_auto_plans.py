import pytest

from pleura import studies
from pleura.training import forecast, planning
from pleura.training.planning import Survey

pytestmark = pytest.mark.usefixtures("undrawn")


@pytest.fixture
def crops(monkeypatch):
    """The planner sees small CT crops, on a machine of a fixed speed."""
    monkeypatch.setattr(forecast, "_seconds_a_pixel", lambda *_: (3e-7, 7e-7))
    monkeypatch.setattr(planning, "_survey", lambda _: Survey(71, "ct"))


def test_the_plan_gives_way_to_what_a_varied_setting_implies(crops, ridge, table, tmp_path, capsys):
    studies.ablate(table, out=tmp_path, vary={"augmentation": ["affine", "none"]}, settings=ridge.settings)
    assert [(fit.recipe.mirror, fit.recipe.epochs) for fit in ridge.fits] == [("any", 30), ("never", 30)]
    assert "a training on this CPU; --set minutes=M" in capsys.readouterr().err


def test_each_backbone_gets_its_own_plan(crops, ridge, table, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(
        planning, "_suited", lambda plan, *_: {"epochs": 7 if plan.backbone == "resnet18" else 9}
    )
    study = studies.compare(table, out=tmp_path, backbones=["resnet18", "resnet34"], settings=ridge.settings)
    assert [fit.recipe.epochs for fit in ridge.fits] == [7, 9]
    assert "convnext" not in capsys.readouterr().err
    assert any("differ in epochs too (auto with resnet18: 7;" in note for note in study.notes)
