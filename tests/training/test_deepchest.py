import numpy as np
import phantoms
import pytest
import timm
import torch
from safetensors.torch import save_file

import pleura
from pleura import PleuraError
from pleura.datasets.cache import decode
from pleura.datasets.loading import load_data
from pleura.engine import Engine
from pleura.networks.backbones import create_backbone
from pleura.networks.classifier import Classifier, above_average
from pleura.networks.deepchest import bigru_head, gru_head
from pleura.networks.deepchestgnn import extractor_head
from pleura.networks.winograd import Winograd, with_winograd
from pleura.recipes import find_recipe
from pleura.training.export import export
from pleura.training.fitting import Part, Task
from pleura.training.guard import train_guard
from pleura.training.neural import train_classifier

RECIPES = ["deepchest-vgg19", "deepchest-resnet152v2", "deepchest-gru", "deepchest-bigru"]


def parameters(module):
    return sum(parameter.numel() for parameter in module.parameters())


def test_vgg19_has_the_papers_parameters_and_loads_a_local_file(tmp_path):
    trunk = torch.nn.ModuleDict({"features": timm.create_model("vgg19", num_classes=0).features})
    save_file(trunk.state_dict(), tmp_path / "vgg.safetensors")
    settings = {"weights": str(tmp_path / "vgg.safetensors")}
    network = find_recipe("deepchest-vgg19").configured(settings, as_published=True).network(4)
    assert (parameters(network.trunk), parameters(network)) == (20_024_384, 22_337_604)
    layers = [parameters(layer) for layer in (network.head.first, *network.head.rest)]
    assert list(filter(None, layers)) == [1_638_528, 409_728, 256, 262_656, 2052]
    assert network.trunk.body.trunk.features[34].weight.equal(trunk.features[34].weight)


def test_an_exported_vgg_takes_winograds_way_to_the_same_answer():
    settings = {"backbone": "vgg11", "pretrained": False, "size": 72}  # sides of 18, 9 and 4 pixels
    network = find_recipe("deepchest-vgg19").configured(settings).network(3).eval()
    quick, image = with_winograd(network), torch.randint(256, (1, 1, 72, 72), dtype=torch.uint8)
    assert sum(isinstance(module, Winograd) for module in quick.modules()) == 6
    outputs = Engine(export(quick, image.shape, network.head.outputs, halve=False))(image.numpy())
    for ours, theirs in zip(outputs, network(image)[:2], strict=True):
        assert ours == pytest.approx(theirs.detach().numpy(), abs=theirs.abs().max().item() / 1000)


def test_the_resnet_networks_have_the_papers_parameters():
    trunk = create_backbone("resnetv2_152", size=32, pretrained=False, channels=3)
    # Keras also gives biases to the stem, to each block's last convolution and to the four shortcuts.
    biases = 64 + (3 + 1) * 256 + (8 + 1) * 512 + (36 + 1) * 1024 + (3 + 1) * 2048
    assert parameters(trunk) + biases == 58_331_648 - 143_744
    with torch.device("meta"):
        dense, gru, bigru = (find_recipe(name).configured({}).head((2048, 7, 7), 4) for name in RECIPES[1:])
    assert (parameters(dense.first), parameters(dense.rest)) == (12_845_184, 516)
    assert (parameters(gru.first) + parameters(gru.rest[0]), parameters(gru.rest[1:])) == (
        11_208_192,
        32_896 + 516,
    )
    assert (parameters(bigru.first) + parameters(bigru.rest[0]), parameters(bigru.rest[1:])) == (
        22_416_384,
        2052,
    )
    totals = [parameters(trunk) + biases + parameters(head) for head in (dense, gru, bigru)]
    assert totals == [71_033_604, 69_429_508, 80_606_340]


@pytest.mark.parametrize(("create", "directions"), [(gru_head, 1), (bigru_head, 2)])
def test_the_recurrence_is_torchs_gru_over_the_rows(create, directions):
    head, features = create((5, 3, 4), 2, 0), torch.randn(2, 5, 3, 4)
    gru = torch.nn.GRU(20, 256, batch_first=True, bidirectional=directions == 2)
    dense, state = head.first.row.dense, {}
    for index, suffix in enumerate(["l0", "l0_reverse"][:directions]):
        for kind in ("weight", "bias"):
            state[f"{kind}_ih_{suffix}"] = getattr(dense, kind).chunk(directions)[index]
            state[f"{kind}_hh_{suffix}"] = getattr(head.rest[0].recurrent[index], kind)
    gru.load_state_dict(state)
    expected = torch.cat(tuple(gru(features.permute(0, 2, 3, 1).flatten(2))[1]), 1)
    torch.testing.assert_close(head.rest[0](head.first(features)), expected)


@pytest.mark.parametrize("name", [*RECIPES, "averaged"])
def test_a_map_is_the_fall_of_the_logit_when_each_cell_is_made_usual(name):
    shape = (6, 4, 4)
    head = (
        extractor_head(shape, 3, 0, flatten=False)
        if name == "averaged"
        else find_recipe(name).configured({}).head(shape, 3)
    )
    head = head.double().eval()
    head.usual.normal_()
    features, falls = torch.randn(2, *shape).double(), torch.zeros(2, 3, 4, 4).double()
    for row, column in np.ndindex(4, 4):
        occluded = features.clone()
        occluded[..., row, column] = head.usual[..., row, column]
        falls[..., row, column] = head.logits(features) - head.logits(occluded)
    logits, maps, _ = head(features)
    torch.testing.assert_close(logits, head.logits(features))
    torch.testing.assert_close(maps, above_average(falls))
    assert maps.max() > 1e-4


def test_a_resnets_maps_are_moved_to_where_its_cells_really_lie():
    trunk, maps = create_backbone("resnet18", size=224, pretrained=False), torch.zeros(7, 7)
    maps[2, 4] = 1  # this cell is centred on pixel (64, 128), not on (80, 144)
    aligned = trunk.align(maps)
    centre = [np.average((np.arange(14) + 0.5) * 16, weights=aligned.sum(axis)) for axis in (1, 0)]
    assert centre == pytest.approx([64.5, 128.5], abs=3)
    assert create_backbone("densenet121", size=224, pretrained=False).alignment is None


def test_only_pretrained_trunks_are_frozen_and_fine_tuning_takes_the_papers_rate():
    def plan(**settings):
        recipe = find_recipe("deepchest-vgg19").configured(settings)
        return recipe.freeze, recipe.lr

    assert (plan(), plan(pretrained="false")) == ((True, 1e-3), (False, 1e-3))
    assert (plan(freeze="false"), plan(freeze="false", lr="0.1")) == ((False, 6e-5), (False, 0.1))


def test_weights_that_cannot_be_had_stop_the_run(planted, tmp_path):
    with pytest.raises(PleuraError, match=r"(?s)resnetv2_152 could not be loaded.*pretrained=false"):
        pleura.train(planted, out=tmp_path, recipe="deepchest-gru", settings={"backbone": "resnetv2_152"})


@pytest.fixture(scope="module")
def two_scanners(tmp_path_factory):
    """Drawn chests of three classes. The table calls every other one CT."""
    folder = phantoms.write_class_folders(tmp_path_factory.mktemp("scanners"), each=80)
    paths = sorted(folder.glob("*/*.png"))
    rows = [f"{path},{path.parent.name},{('xray', 'ct')[int(path.stem) % 2]}" for path in paths]
    (folder / "labels.csv").write_text("\n".join(["path,label,modality", *rows]))
    return folder / "labels.csv"


@pytest.fixture(scope="module")
def runs(two_scanners, tmp_path_factory):
    """Each recipe's run, made on first use."""
    made, guards = {}, []

    def first_guard(*films):  # it depends on the images alone
        guards.append(guards[0] if guards else train_guard(*films))
        return guards[0]

    def run(name):
        if name not in made:
            settings = phantoms.tiny_trunk(size=64, epochs=12, batch_size=16, lr=2e-3, dropout=0.1)
            made[name] = pleura.train(
                two_scanners, out=tmp_path_factory.mktemp("runs") / name, recipe=name, settings=settings
            )
        return made[name]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("pleura.training.run.train_guard", first_guard)
        yield run


@pytest.mark.parametrize("name", RECIPES)
def test_each_network_ships_and_finds_a_planted_lesion(runs, name):
    model, random = pleura.load(runs(name).folder), np.random.default_rng(3)
    assert model.card["precision"]["f32"]["probability_gap"] < 0.015
    films = [phantoms.chest(random, ["Spot"]) for _ in range(20)]
    results = model.predict(film for film, _ in films)
    assert sum(result["Spot"].positive for result in results) >= 18
    distances = []
    for result, (_, boxes) in zip(results, films, strict=True):
        heat = result["Spot"].heatmap.pixels()
        row, column = np.unravel_index(heat.argmax(), heat.shape)
        distances.append(np.hypot(column - boxes["Spot"][0] - 12, row - boxes["Spot"][1] - 12))
    assert sum(distance < 30 for distance in distances) >= 16  # a cell is 20 px, the lesion 25, the film 160


def test_the_run_gives_every_figure_for_each_modality_and_curves_by_epoch(runs):
    run = runs("deepchest-gru")
    parts = run.metrics["subgroups"]["modality"]
    assert set(parts) == {"ct", "xray"}
    whole = np.add(*(part["one_label"]["confusion"] for part in parts.values()))
    assert whole.tolist() == run.metrics["one_label"]["confusion"]
    assert parts["ct"]["comparison"]["rivals"]["Modality alone"]["auroc"]["value"] == 0.5
    assert run.metrics["comparison"]["rivals"]["Modality alone"]["lead"]["auroc"]["low"] > 0.3
    first, *_, last = run.model.card["history"]
    assert last["loss"] < first["loss"]
    for figure in ("auroc", "precision", "recall", "accuracy"):
        assert first[figure] < last[figure] > 0.8 < last[f"validation_{figure}"]
    assert {"training.svg", "confusion-modality-2.svg"} < {
        plot.name for plot in (run.folder / "plots").iterdir()
    }


def test_a_series_gets_slice_scores_and_one_result(runs):
    model, random = runs("deepchest-gru").model, np.random.default_rng(5)
    lesion, boxes = phantoms.chest(random, ["Spot"])
    slices = [lesion if 6 <= index <= 8 else phantoms.chest(random)[0] for index in range(12)]
    slices[0] = np.zeros_like(lesion)
    hu = (np.stack(slices) * (1500 / 255) - 1350).round().astype(np.int16)
    affine = np.array([[0, 0, 2, 0], [0, 2, 0, 0], [4, 0, 0, -100], [0, 0, 0, 1.0]])
    ill, well = model.predict([pleura.Volume(hu, affine), pleura.Volume(hu[1:6], affine)])
    assert [[finding.name for finding in result.positives] for result in (ill, well)] == [
        ["Spot"],
        ["normal"],
    ]
    scores, box = ill["Spot"].slice_probabilities, ill["Spot"].boxes[0]
    assert (ill.slices, scores[0]) == (12, None)
    assert [index for index, score in enumerate(scores[1:], 1) if score > 0.5] == [6, 7, 8]
    assert scores[7] == pytest.approx(model.predict(lesion)[0]["Spot"].probability, abs=1e-4)
    assert box.slice in (7, 8)
    assert box.z_mm == -100 + 4 * box.slice
    assert box.position_mm[:2] == pytest.approx([2 * (place + 12) for place in boxes["Spot"][:2]], abs=60)
    noise = random.integers(-1000, 100, hu.shape).astype(np.int16)
    assert model.predict(pleura.Volume(noise, affine))[0].status == "refused"


def test_a_frozen_trunk_runs_once_and_is_left_as_it_was(two_scanners, tmp_path, monkeypatch):

    seen, features = [], Classifier.features
    monkeypatch.setattr(
        Classifier, "features", lambda self, images: seen.append(len(images)) or features(self, images)
    )
    monkeypatch.setenv("PLEURA_CACHE", str(tmp_path))

    def train(seed=0, **settings):
        recipe = find_recipe("deepchest-vgg19").configured(
            phantoms.tiny_trunk(size=64, epochs=2, freeze=True, **settings)
        )
        films = decode(load_data(two_scanners), recipe.preprocessing)
        parts = [Part(films.take(rows), rows) for rows in (np.arange(0, 240, 2), np.arange(1, 240, 4))]
        seen.clear()
        torch.manual_seed(seed)
        return train_classifier(recipe, Task(*parts, parts[1], torch.device("cpu")))[0].state_dict(), sum(
            seen
        )

    (first, computed), (again, recomputed) = train(), train()
    assert (computed, recomputed) == (3 * 120 + 60, 0)
    torch.testing.assert_close(first, again, rtol=0, atol=0)
    assert train(views=4)[1] == 120
    assert train(seed=1)[1] == computed  # other random weights
    assert all(
        tensor.eq(0).all() for name, tensor in first.items() if "trunk" in name and "running_mean" in name
    )
