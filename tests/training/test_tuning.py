import csv
from dataclasses import replace
from pathlib import Path

import numpy as np
import phantoms
import pytest
import torch

import pleura
from pleura import PleuraError
from pleura.datasets.cache import decode
from pleura.datasets.loading import load_data
from pleura.datasets.splits import LEAKED, leak_groups
from pleura.inference.guard import GuardRules, Pose
from pleura.inference.model_file import ModelFile
from pleura.training.tuning import Origin

STORED = Path(__file__).parents[1] / "inference"
FIRST = STORED / "format-1.pleura"  # it knows Hole, Rumour and Spot, and most of patient-0 to patient-199
KNOWN = [name for n in range(200) if ModelFile.open(FIRST).has_seen([name := f"patient-{n}"])[0]]


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    """100 patients, of whom the first model saw 30. Its Hole is called Cavity here."""
    table = phantoms.write_table(tmp_path_factory.mktemp("site"), images=200, seed=7, prefix="site")
    text = table.read_text().replace("Hole", "Cavity")
    for number in range(30):
        text = text.replace(f"site-{number},", f"{KNOWN[number]},")
    table.write_text(text)
    return table


@pytest.fixture(scope="module")
def films(table):
    return decode(load_data(table), ModelFile.open(FIRST).preprocessing)


@pytest.fixture(scope="module")
def tuned(table, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:  # the guard takes longer than all the rest
        patch.setattr("pleura.training.run.train_guard", lambda *_: (b"", GuardRules(0, False, [])))
        out = tmp_path_factory.mktemp("runs") / "tuned"
        return pleura.train(table, out=out, start=FIRST, rename={"Rumour": ""}, settings={"lr": 0.01})


def test_before_the_first_step_the_logits_are_the_models(films):
    origin, model = Origin.open(FIRST), pleura.load(FIRST, full_precision=True)
    recipe = origin.for_classes(origin.recipe({}), films.manifest)
    assert (recipe.preprocessing, films.manifest.classes) == (
        model.file.preprocessing,
        ("Cavity", "Rumour", "Spot"),
    )
    ours = (
        recipe.network(3)
        .train()
        .logits(torch.tensor(films.pixels(range(8)))[:, None].float())
        .detach()
        .numpy()
    )
    theirs = np.array([model.reading("", canvas, Pose()).logits for canvas in films.canvases(range(8))])
    assert ours[:, 1:] == pytest.approx(theirs[:, 1:], abs=1e-4)
    assert np.ptp(ours[:, 0]) < 1e-6


def test_it_learns_a_new_class_and_keeps_the_old(tuned):
    assert tuned.model.classes == ["Cavity", "Spot"]
    assert all(figures["auroc"]["value"] > 0.95 for figures in tuned.metrics["classes"].values())
    card = tuned.model.card
    assert (card["recipe"], card["origin"]["shared_classes"]) == ("fine-tune", ["Spot"])
    assert "fine-tuned from" in card["limits"][0]


def test_the_first_models_patients_stay_known_and_measure_nothing(tuned):
    rows = csv.DictReader((tuned.folder / "split.csv").read_text(encoding="utf-8-sig").splitlines())
    parts = {row["patient"]: row["split"] for row in rows}
    assert {parts[name] for name in KNOWN[:30]} == {"train"}
    assert [list(parts.values()).count(part) for part in ("val", "test")] == pytest.approx([10, 20], abs=2)
    file = ModelFile.open(tuned.folder)
    assert file.has_seen(KNOWN).all()
    assert file.has_seen(parts).tolist() == [part != "test" for part in parts.values()]


def test_known_patients_in_the_datas_own_test_split_are_left_out(films):
    numbers = np.array([int(Path(path).stem) for path in films.manifest.paths])
    own = np.where((numbers >= 40) & (numbers < 100), "test", "train").astype(object)
    films, groups = (
        replace(films, manifest=replace(films.manifest, splits=own)),
        leak_groups(films.manifest.patients),
    )
    origin = Origin.open(FIRST)
    splits = origin.splits(origin.recipe({}), films, groups)
    assert sorted(numbers[splits == LEAKED]) == list(range(40, 60))
    assert sorted(numbers[splits == "test"]) == list(range(60, 100))
    assert numbers[splits == "val"].min() >= 100
    assert LEAKED not in replace(origin, new_patients=True).splits(origin.recipe({}), films, groups)
    with pytest.raises(PleuraError, match="too few for validation"):
        origin.splits(origin.recipe({}), films.take(numbers < 100), groups[numbers < 100])


def test_unknown_patients_stay_unknown():
    file = ModelFile.open(FIRST)
    card = Origin(replace(file, card=file.card | {"unknown_patients": True})).inherit(file, []).card
    assert card["unknown_patients"]
    assert "figures flatter it" in card["limits"][1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ([FIRST, "--set", "size=128"], "size is fixed"),
        ([FIRST, "--recipe", "znet"], "no --recipe"),
        ([STORED / "format-2-graph.pleura"], "only a single network"),
    ],
)
def test_what_cannot_be_fine_tuned_is_refused(table, tmp_path, cli, options, message):
    status, _, said = cli("train", table, "--out", tmp_path / "run", "--from", *options)
    assert status == 2
    assert message in " ".join(said.split())
