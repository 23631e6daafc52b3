from dataclasses import replace

import numpy as np
import phantoms
import pytest
import torch

import pleura
from pleura import PleuraError
from pleura.datasets.cache import decode
from pleura.datasets.loading import load_data
from pleura.evaluation.focus import UNFITTED
from pleura.networks.classifier import Classifier
from pleura.networks.layers import paces
from pleura.recipes import find_recipe
from pleura.training import forecast, planning
from pleura.training.epochs import Epoch
from pleura.training.examples import Draw
from pleura.training.guidance import GuidedExamples, box_loss
from pleura.training.loop import Trainer
from pleura.training.losses import named_loss
from pleura.training.planning import Survey, planned

AUTO, CPU = find_recipe("auto"), torch.device("cpu")


@pytest.fixture
def plan_for(planted, monkeypatch):
    """Plans for the planted table, repeated and renamed, on a machine of a fixed speed."""
    monkeypatch.setattr(forecast, "_seconds_a_pixel", lambda *_: (3e-7, 7e-7))
    manifest = load_data(planted)

    def plan(images=4000, side=1024, modality="xray", classes=manifest.classes, device=CPU, **settings):
        monkeypatch.setattr(planning, "_survey", lambda _: Survey(side, modality))
        data = replace(manifest.take(np.arange(images) % len(manifest)), classes=classes)
        recipe = planned(AUTO.configured(settings), data, device)
        return recipe, forecast.Forecast(recipe, data, device).minutes(recipe)

    return plan


def test_the_survey_reads_the_images_size_and_skips_what_it_cannot_read(planted):
    manifest = load_data(planted)
    manifest.paths[0] = str(planted)
    assert planning._survey(manifest) == Survey(phantoms.WIDTH, "")


def test_the_plan_follows_the_data_and_the_hardware(plan_for):
    (few, _), (usual, _), (many, _) = plan_for(200), plan_for(), plan_for(100_000)
    assert few.epochs > usual.epochs > many.epochs
    assert few.validation > usual.validation > many.validation
    assert many.batch_size > usual.batch_size
    assert plan_for(side=200)[0].size == 224
    assert plan_for(device=torch.device("cuda"))[0].size > usual.size
    assert (usual.mirror, plan_for(side=71, modality="ct")[0].mirror) == ("across", "any")


@pytest.mark.parametrize("name", ["Left effusion", "effusion_R", "RightPneumothorax", "RUL", "Dextrocardia"])
def test_classes_that_name_a_side_are_never_mirrored(plan_for, name):
    assert plan_for(classes=("Cleft", "Bright", "Normal"))[0].mirror == "across"
    assert plan_for(classes=("Cleft", "Bright", name))[0].mirror == "never"


def test_a_budget_is_kept_and_given_settings_are_not_touched(plan_for, capsys):
    best, unhurried = plan_for()
    assert f"About {np.ceil(unhurried):.0f} minutes" in capsys.readouterr().err
    assert plan_for(minutes=1000)[0].epochs == best.epochs
    for budget in (0.7 * unhurried, 0.4 * unhurried, 0.2 * unhurried):
        assert 0.7 * budget < plan_for(minutes=budget)[1] <= budget
    fixed, minutes = plan_for(minutes=0.5 * unhurried, epochs=best.epochs)
    assert (fixed.epochs, fixed.size < best.size, minutes <= 0.5 * unhurried) == (best.epochs, True, True)
    plan_for(minutes=(tight := round(unhurried + 0.01, 2)))
    assert f"About {tight:g} minutes" in capsys.readouterr().err
    with pytest.raises(PleuraError, match="minutes=1 is too few"):
        plan_for(minutes=1)


def test_as_published_and_other_backbones_are_plain_z_nets(plan_for):
    paper, ours = (find_recipe(name).configured({}, as_published=True) for name in ("znet", "auto"))
    assert dict(paper).items() <= dict(ours).items()
    other, _ = plan_for(backbone="vit_small_patch16_224")
    assert (other.size, other.size_in(1), other.blocks, other.fixed_blocks) == (224, 224, 0, 0)
    with pytest.raises(PleuraError, match="ConvNeXt backbones only"):
        AUTO.configured(phantoms.tiny_trunk(blocks=2)).network(2)


def test_the_plan_leaves_out_what_other_settings_rule_out(plan_for):
    assert {plan_for(augmentation=kind)[0].mirror for kind in ("none", "shift")} == {"never"}
    assert plan_for(augmentation="none", mirror="any")[0].mirror == "any"
    frozen, _ = plan_for(freeze=True)
    assert (frozen.size_in(1), frozen.mirror, frozen.box_weight) == (frozen.size, "never", 0)


def test_the_forecast_counts_the_copies_that_balance_an_epoch(plan_for):
    assert plan_for(balance=10_000)[1] > 5 * plan_for()[1]


def test_the_forecast_times_fewer_images_where_memory_is_short(monkeypatch):
    plan, logits = AUTO.configured(phantoms.tiny_trunk(size=32)), Classifier.logits

    def short(network, images):
        if len(images) > most:
            raise torch.OutOfMemoryError
        return logits(network, images)

    monkeypatch.setattr(Classifier, "logits", short)
    most = 2
    scoring, learning = forecast._seconds_a_pixel(plan, 2, CPU)
    assert 0 < scoring < learning
    most = 1
    with pytest.raises(PleuraError, match="out of memory even on 2 images"):
        forecast._seconds_a_pixel(plan, 2, CPU)


def test_a_cut_trunk_has_a_finer_map_and_its_early_layers_learn_less_or_not_at_all():
    settings = {"backbone": "convnext_atto", "pretrained": False, "size": 64, "layer_decay": 0.5}
    network = AUTO.configured(settings | {"blocks": 6, "fixed_blocks": 4, "head_pace": 3}).network(2)
    assert network.trunk.shape == (160, 4, 4)
    learning = {name for name, one in network.trunk.body.trunk.named_parameters() if one.requires_grad}
    assert {name.split(".")[1] for name in learning} == {"2"}
    assert sorted(paces(network)) == [0.25, 0.5, 1, 3]  # the stage's first layer, two blocks, the head
    assert AUTO.configured({"pretrained": False}).fixed_blocks == 0


def test_the_asymmetric_loss_follows_its_formula():
    logits, labels = torch.logit(torch.tensor([[0.5, 0.55, 0.04, 0.9]])), torch.tensor([[1, 0, 0, np.nan]])
    expected = (-np.log(0.5) - 0.5**4 * np.log(0.5) + 0) / 3
    assert named_loss("asymmetric", logits, labels, exclusive=False).item() == pytest.approx(expected)


@pytest.mark.parametrize("mirror", ["across", "any"])
def test_masks_stay_on_their_lesions_through_every_change(planted, mirror):
    recipe = AUTO.configured({"size": 192, "epochs": 3, "mirror": mirror})
    films = decode(load_data(planted), recipe.preprocessing)
    examples, spot = GuidedExamples(films, recipe), films.manifest.classes.index("Spot")
    rows = np.flatnonzero(films.manifest.labels[:, spot] == 1)[:24]
    examples.begin_epoch(1)
    torch.manual_seed(0)
    images, masks = examples.batch(examples.read(rows), Draw.once(rows))
    assert images.shape == (24, 1, 160, 160)
    for [image], mask in zip(images, masks[:, examples.boxed.index(spot)], strict=True):
        assert 400 < mask.sum() < 1100
        assert (image[mask > 0.5] > 0.6 * image.max()).float().mean() > 0.6  # a disc fills 0.72


def test_the_box_loss_is_zero_without_a_box_and_least_on_it():
    masks, maps = torch.zeros(3, 1, 8, 8), torch.zeros(3, 1, 4, 4)
    masks[1:, :, :2, :4] = 1
    maps[:2, :, 0, :2] = 30
    assert box_loss(maps, masks).tolist() == pytest.approx([0, 0, np.log(8)], abs=1e-5)


def test_a_run_learns_from_boxes_and_fits_rules_on_validation_patients(planted, tmp_path):
    settings = phantoms.tiny_settings(epochs=6, validation=0.2, placed=True)
    run = pleura.train(planted, out=tmp_path / "run", settings=settings)
    assert run.model.card["recipe"] == "auto"
    assert "with the training images' boxes" in " ".join(run.model.card["limits"])
    rules = pleura.load(run.folder).box_rules
    assert set(rules.focus) == {"Spot", "Hole", "Rumour"}
    assert [name for name, rule in rules.rules.items() if rule == UNFITTED] == ["Rumour"]
    assert run.metrics["classes"]["Spot"]["auroc"]["value"] > 0.95
    assert run.metrics["boxes"]["iou"]["0.5"]["top_box"]["mean"]["value"] > 0.7


def test_boxes_drawn_at_another_size_are_not_learned_from_and_do_not_stop_the_run(
    planted, tmp_path, capsys, monkeypatch
):
    manifest = load_data(planted)
    boxes = {
        path: [box._replace(x=4 * box.x, y=4 * box.y) for box in own] for path, own in manifest.boxes.items()
    }
    monkeypatch.setattr("pleura.training.run.load_data", lambda *_, **__: replace(manifest, boxes=boxes))
    run = pleura.train(planted, out=tmp_path / "run", settings=phantoms.tiny_settings(epochs=1, size=64))
    assert "outside their images are not used" in capsys.readouterr().err
    assert "without any box" in " ".join(run.model.card["limits"])
    assert not run.model.box_rules.rules
    assert run.metrics["boxes_outside"]


def test_the_time_left_counts_the_larger_images_of_the_last_epochs(planted):
    recipe = AUTO.configured({"size": 320, "early_scale": 0.5, "epochs": 6})
    examples = GuidedExamples(decode(load_data(planted), AUTO.configured({"size": 32}).preprocessing), recipe)
    trainer = Trainer(torch.nn.Linear(1, 1), recipe, examples, CPU)
    left = [trainer._seconds_after(Epoch(number, {}, {}, 0, 10, True)) for number in (1, 4, 5, 6)]
    assert left == [3 * 10 + 2 * 40, 2 * 40, 10, 0]
