import shutil
from types import SimpleNamespace

import cv2
import numpy as np
import phantoms
import pytest
import torch
from scipy import ndimage
from sklearn.neighbors import NearestNeighbors

import pleura
from pleura import PleuraError
from pleura.datasets.cache import decode
from pleura.datasets.loading import load_data
from pleura.networks.deepchestgnn import GraphHead, NarrowBatchNorm, node_features
from pleura.networks.neighbours import Graph, nearest
from pleura.recipes import find_recipe
from pleura.training.augmentation import displace, reframe, smooth
from pleura.training.examples import Draw, FilmExamples, balanced
from pleura.training.fitting import Part, Task
from pleura.training.graph import WITHOUT_GRAPH, Nodes, _features
from pleura.training.loop import Trainer
from pleura.training.losses import named_loss
from pleura.training.neural import train_classifier

RECIPE = find_recipe("deepchestgnn")


def test_the_dcnn_has_the_papers_shapes():
    network = RECIPE.configured({}, as_published=True).network(10).eval()
    values, shapes = torch.zeros(1, 3, 224, 224), []
    for layer in network.trunk.body:
        values = layer(values)
        shapes += [(values.shape[2], values.shape[1])] * isinstance(
            layer, torch.nn.Conv2d | torch.nn.MaxPool2d
        )
    assert shapes == [(222, 8), (111, 8), (109, 16), (54, 16), (52, 32), (26, 32), (26, 64), (13, 64)]
    assert network.head.first.dense.weight.shape == (128, 10_816)
    assert node_features(network.head, network.head.first(values)).shape == (1, 100)


def test_the_faster_batch_norm_agrees_with_torchs():
    images = torch.randn(8, 8, 110, 110) * torch.arange(1, 9).view(8, 1, 1) + 5
    ours, theirs = NarrowBatchNorm(8), torch.nn.BatchNorm2d(8)
    torch.testing.assert_close(ours(images), theirs(images), atol=0.03, rtol=0.02)
    torch.testing.assert_close(ours.eval()(images), theirs.eval()(images), atol=1e-3, rtol=1e-3)


def test_the_network_looks_up_green_fire_blue():
    network = RECIPE.configured({"size": 48}).network(2)
    network.trunk = torch.nn.Identity()
    colours = network.features(torch.tensor([0, 255], dtype=torch.uint8).view(1, 1, 1, 2))
    assert colours[0, :, 0].T.tolist() == [[0, 0, 0], [1, 1, 1]]
    red, green, blue = network.features(torch.full((1, 1, 1, 1), 50.0)).flatten()
    assert blue > green > red


def test_elastic_deformation_is_scipys():
    random = np.random.default_rng(0)
    image, signs = random.random((40, 40)), random.integers(-1, 2, (2, 40, 40)).astype(float)
    shifts = 30 * ndimage.gaussian_filter(signs, 3, mode="constant", radius=5, axes=(1, 2))
    expected = ndimage.map_coordinates(image, np.indices((40, 40)) + shifts[::-1], order=1, mode="mirror")
    ours = displace(
        torch.tensor(image).float()[None, None], 30 * smooth(torch.tensor(signs).float()[None], 11, 3)
    )
    assert ours[0, 0].numpy() == pytest.approx(expected, abs=1e-3)


def films_of_sizes(*sizes):
    return SimpleNamespace(manifest=SimpleNamespace(labels=None, exclusive=True), sizes=np.array(sizes))


def test_where_films_differ_in_shape_any_may_be_shown_padded():
    def padded(*sizes):
        examples = FilmExamples(films_of_sizes(*sizes), RECIPE.configured({"size": 64}), varied=True)
        images = examples.prepare(torch.full((400, 64, 64), 200), Draw.once(np.arange(400)))
        return (images < 60).float().mean().item()

    assert padded((80, 80), (90, 70)) > padded((90, 70), (180, 140)) + 0.02
    dark = reframe(torch.ones(2000, 1, 100, 100), most=0.15).eq(0).float().mean((1, 2, 3))
    assert [(dark > 0).float().mean(), dark.max()] == pytest.approx([0.5, 0.3], abs=0.04)


def test_balancing_gives_each_class_its_count_and_deforms_only_the_copies():
    classes = np.repeat([0, 1, 2], [30, 8, 1])
    draw = balanced(np.eye(3, dtype=np.float32)[classes], 20)
    assert np.bincount(classes[draw.rows]).tolist() == [20, 20, 20]
    assert np.bincount(classes[draw.rows[~draw.repeated]]).tolist() == [20, 8, 1]
    assert len(set(draw.rows[~draw.repeated])) == 29
    assert len(balanced(np.eye(3, dtype=np.float32)[classes], "mean").rows) == 39
    many = np.array([[1, 0]] * 5 + [[1, 1]] + [[0, np.nan]] * 3, np.float32)
    assert np.bincount(balanced(many, 15).rows).tolist() == [3] * 5 + [15] + [5] * 3

    examples = FilmExamples(films_of_sizes((64, 64)), RECIPE.configured({"size": 64}))
    images = torch.rand(1, 64, 64).expand(3, -1, -1)
    first, copy, other = examples.prepare(
        images.clone(), Draw(np.zeros(3, int), np.array([False, True, True]))
    )
    assert first.equal(images[:1])
    assert not copy.allclose(first)
    assert not copy.allclose(other)


def test_the_graph_links_cosine_neighbours_among_stored_nodes_of_other_groups():
    features, groups = torch.rand(60, 100), torch.arange(60) // 3
    graph = Graph(features, groups, stored=45, neighbours=4)
    ranked = NearestNeighbors(metric="cosine").fit(features[:45]).kneighbors(features, 45)[1]
    expected = [[other for other in row if other // 3 != node // 3][:4] for node, row in enumerate(ranked)]
    assert graph.neighbours.tolist() == expected
    assert graph.weights.sum(1).tolist() == pytest.approx([1] * 60, abs=0.02)
    assert nearest(torch.tensor([[0.9, 0.5, 0.5, 0.7]]), 3)[2].tolist() == [
        pytest.approx([2 / 3, 1 / 3, 0], abs=1e-3)
    ]


@pytest.mark.parametrize(("layers", "blocks"), [(1, 3), (2, 2), (2, 3), (2, 4), (2, 5), (2, 6), (3, 5)])
def test_batches_and_new_images_get_what_the_whole_dense_graph_gives(layers, blocks):
    recipe = RECIPE.configured({"graph_layers": layers, "graph_blocks": blocks, "neighbours": 3})
    extractor, maps = recipe.head((4, 2, 2), 3).eval(), torch.randn(30, 4, 2, 2)
    graph = Graph(node_features(extractor, extractor.first(maps)).detach(), torch.arange(30), 25, 3)
    network = recipe.graph_network(graph, 3).eval()
    assert sum(isinstance(module, torch.nn.BatchNorm1d) for module in network.modules()) == blocks

    adjacency, states = (
        torch.zeros(30, 30).scatter(1, graph.neighbours, graph.weights),
        network.input(graph.features),
    )
    for message, update in zip(network.messages, network.updates, strict=True):
        updated = update(torch.cat([states, adjacency @ message(states)], 1))
        states = states + updated / updated.norm(dim=1, keepdim=True)
    expected = network.output(states)
    torch.testing.assert_close(network.logits(torch.tensor([7, 29, 7])), expected[[7, 29, 7]])
    logits, _, neighbours, *_ = GraphHead(extractor, network, 25)(maps[25:])
    torch.testing.assert_close(logits, expected[25:], atol=1e-3, rtol=0)
    assert neighbours.equal(graph.neighbours[25:])


def test_the_other_losses_follow_their_formulas():
    logits, labels = torch.tensor([[0.6, 0.3, 0.1]]).log(), torch.tensor([[1.0, 0, 0]])
    expected = {"mae": 0.8 / 3, "mse": 0.26 / 3, "binary": -np.log([0.6, 0.7, 0.9]).mean()}
    assert {
        name: named_loss(name, logits, labels, exclusive=True).item() for name in expected
    } == pytest.approx(expected)
    assert named_loss("mae", torch.tensor([[0.0, 9]]), torch.tensor([[1, torch.nan]]), exclusive=False) == 0.5


@pytest.mark.parametrize(
    ("loss", "optimizer"), [("plain", "adam"), ("binary", "adamax"), ("mse", "rmsprop"), ("mae", "nadam")]
)
def test_each_loss_and_optimiser_trains_the_graph_network(loss, optimizer):
    torch.manual_seed(0)
    classes = torch.arange(300) % 3
    graph = Graph(torch.randn(3, 100)[classes] + 2 * torch.randn(300, 100), torch.arange(300), 240, 5)
    recipe = RECIPE.configured(
        {"graph_loss": loss, "graph_optimizer": optimizer, "graph_lr": 5e-3, "graph_epochs": 6}
    )
    labels = np.eye(3, dtype=np.float32)[classes]
    trainer = Trainer(
        recipe.graph_network(graph, 3),
        recipe.graph_course,
        Nodes(0, labels[:240], exclusive=True),
        torch.device("cpu"),
    )
    assert type(trainer.optimizer).__name__.lower() == optimizer
    assert trainer.fit(Nodes(240, labels[240:], exclusive=True))[-1].validation["accuracy"] > 0.9


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"graph_layers": 3, "graph_blocks": 2}, "each graph layer needs a block"),
        ({"elastic_kernel": 4}, "elastic_kernel=4.*odd"),
        ({"freeze": True}, "need another backbone"),
        ({"balance": "all"}, "balance=all"),
    ],
)
def test_a_wrong_setting_is_named(settings, message):
    with pytest.raises(PleuraError, match=message):
        RECIPE.configured(settings)


def test_a_frozen_trunk_gives_the_same_nodes_whether_or_not_its_features_were_cached(tmp_path):
    recipe = RECIPE.configured(phantoms.tiny_trunk(size=64, epochs=1, freeze=True, views=1))
    films = decode(load_data(phantoms.write_class_folders(tmp_path, each=6)), recipe.preprocessing)
    part, cpu = Part(films, np.arange(len(films))), torch.device("cpu")

    def nodes():
        torch.manual_seed(0)
        return _features(train_classifier(recipe, Task(part, part, part, cpu))[0], films, recipe, cpu)

    torch.testing.assert_close(nodes(), nodes(), rtol=0, atol=0)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("graph")
    data = phantoms.write_class_folders(folder / "data", each=80)
    settings = {"size": 64, "epochs": 15, "batch_size": 16, "balance": 70, "elastic": 20, "dropout": 0.1}
    return pleura.train(data, out=folder / "run", recipe="deepchestgnn", settings=settings)


def test_a_new_image_gets_its_class_a_map_and_similar_cases_alone_or_in_a_batch(run):
    model, random = pleura.load(run.folder), np.random.default_rng(4)
    films = [phantoms.chest(random, ["Spot"]) for _ in range(20)]
    results = model.predict(film for film, _ in films)
    assert sum(result["Spot"].positive for result in results) >= 18
    assert np.mean([case.label == "Spot" for result in results for case in result.similar]) > 0.85
    centres = [
        (result["Spot"].heatmap.boxes()[0], np.add(boxes["Spot"][:2], 12))
        for result, (_, boxes) in zip(results, films, strict=True)
    ]
    assert (
        sum(np.hypot(box.x + box.width / 2 - x, box.y + box.height / 2 - y) < 32 for box, (x, y) in centres)
        >= 16
    )
    assert model.predict(films[7][0])[0].to_dict() == results[7].to_dict()


def test_a_training_image_finds_itself_but_only_the_run_knows_its_path(run, tmp_path):
    path = next(
        line.split(",")[0]
        for line in (run.folder / "split.csv").read_text().splitlines()
        if ",train," in line
    )
    [result] = pleura.load(run.folder).predict(cv2.imread(path))
    assert result.similar[0].path == path
    assert result.similar[0].similarity == pytest.approx(1, abs=1e-3)
    assert path.encode() not in (run.folder / "model.pleura").read_bytes()
    shutil.copy(run.folder / "model.pleura", tmp_path)
    (tmp_path / "cases.json").write_text((run.folder / "cases.json").read_text().replace("Spot", "Hole"))
    [moved] = pleura.load(tmp_path).predict(path)
    assert moved.similar == [case._replace(path=None) for case in result.similar]


def test_the_report_shows_what_the_graph_adds(run):
    comparison = run.metrics["comparison"]
    own, rival = comparison["model"]["auroc"], comparison["rivals"][WITHOUT_GRAPH]
    assert own == run.metrics["mean"]["auroc"]
    assert rival["auroc"]["value"] > 0.9
    assert rival["lead"]["auroc"]["value"] == pytest.approx(own["value"] - rival["auroc"]["value"])
    assert run.model.card["graph"]["nodes"] == 3 * 70
    assert "Training the graph network" in (run.folder / "report.html").read_text(encoding="utf-8")
