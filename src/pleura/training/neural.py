"""Fits a recipe that is one network."""

from typing import Any

from pleura.datasets.cache import Films
from pleura.datasets.manifest import evenly
from pleura.networks.classifier import Classifier
from pleura.progress import say
from pleura.recipes.neural import NeuralRecipe
from pleura.training.examples import FilmExamples
from pleura.training.fitting import Fitted, Task
from pleura.training.frozen import FrozenFeatures
from pleura.training.hardware import computes_bfloat16
from pleura.training.loop import Epoch, Trainer, best_epoch
from pleura.training.shipping import ship

STATISTICS_SAMPLE = 512


def fit(recipe: NeuralRecipe, task: Task) -> Fitted:
    network, history = train_classifier(recipe, task)
    shipped = ship(network, *task.validation, recipe)
    card = describe_network(recipe, network, history) | {"precision": shipped.checks}
    return Fitted(shipped.graph, shipped.calibration, shipped.precisions, card)


def new_network(recipe: NeuralRecipe, films: Films) -> Classifier:
    network = recipe.network(len(films.manifest.classes))
    if recipe.standardise:
        network.standardise_like(films.enhanced(evenly(len(films), STATISTICS_SAMPLE)))
    return network


def train_classifier(recipe: NeuralRecipe, task: Task) -> tuple[Classifier, list[Epoch]]:
    training, validation, device = task.training.films, task.validation.films, task.device
    network = new_network(recipe, training)
    what = f"the head of {recipe.name} on a frozen {recipe.backbone}" if recipe.freeze else recipe.name
    say(f"Training {what}, on {device.type} in {'bfloat16' if computes_bfloat16(device) else 'float32'}")
    if not recipe.freeze:
        trainer = Trainer(network, recipe, FilmExamples(training, recipe, varied=True), device)
        return network, trainer.fit(FilmExamples(validation, recipe))
    features = FrozenFeatures(network, training, recipe, device, varied=True)
    held_out = FrozenFeatures(network, validation, recipe, device, varied=False)
    return network, Trainer(network.head, recipe, features, device).fit(held_out)


def describe_network(recipe: NeuralRecipe, network: Classifier, history: list[Epoch]) -> dict[str, Any]:
    limit = (
        f"It sees images at {recipe.size} px, so fine detail is lost. Heat maps and boxes are coarse, and "
        "were learned without any box: they show what moved the score, which may be a tube or a marker."
    )
    parameters = sum(parameter.numel() for parameter in network.parameters())
    return {"parameters": parameters, **describe_epochs(history), "limits": [limit]}


def describe_epochs(history: list[Epoch]) -> dict[str, Any]:
    return {"epoch": best_epoch(history).number, "history": [epoch.to_dict() for epoch in history]}
