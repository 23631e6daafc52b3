"""Fits a recipe that is one network."""

from typing import Any

from pleura.datasets.cache import Films
from pleura.datasets.manifest import evenly
from pleura.networks.classifier import Classifier
from pleura.progress import say
from pleura.recipes.auto import AutoRecipe
from pleura.recipes.neural import NeuralRecipe
from pleura.training.examples import FilmExamples
from pleura.training.fitting import Fitted, Task
from pleura.training.frozen import FrozenFeatures
from pleura.training.guidance import GuidedExamples
from pleura.training.hardware import computes_bfloat16
from pleura.training.loop import Epoch, Trainer, best_epoch
from pleura.training.shipping import ship

STATISTICS_SAMPLE = 512


def fit(recipe: NeuralRecipe, task: Task) -> Fitted:
    network, history = train_classifier(recipe, task)
    shipped = ship(network, *task.validation, recipe)
    examples = _varied(task.training.films, recipe)
    guided = isinstance(examples, GuidedExamples) and bool(examples.boxed) and not recipe.freeze
    card = describe_network(recipe, network, history, guided=guided) | {"precision": shipped.checks}
    return Fitted(shipped.graph, shipped.calibration, shipped.precisions, card, validation=shipped.logits)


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
        trainer = Trainer(network, recipe, _varied(training, recipe), device)
        return network, trainer.fit(FilmExamples(validation, recipe))
    features = FrozenFeatures(network, training, recipe, device, varied=True)
    held_out = FrozenFeatures(network, validation, recipe, device, varied=False)
    return network, Trainer(network.head, recipe, features, device).fit(held_out)


def _varied(films: Films, recipe: NeuralRecipe) -> FilmExamples:
    if isinstance(recipe, AutoRecipe):
        return GuidedExamples(films, recipe)
    return FilmExamples(films, recipe, varied=True)


def describe_network(
    recipe: NeuralRecipe, network: Classifier, history: list[Epoch], *, guided: bool = False
) -> dict[str, Any]:
    learned = "with the training images' boxes" if guided else "without any box"
    limit = (
        f"It sees images at {recipe.size} px, so fine detail is lost. Heat maps are coarse, and "
        f"were learned {learned}: they show what moved the score, which may be a tube or a marker."
    )
    parameters = sum(parameter.numel() for parameter in network.parameters())
    return {"parameters": parameters, **describe_epochs(history), "limits": [limit]}


def describe_epochs(history: list[Epoch]) -> dict[str, Any]:
    return {"epoch": best_epoch(history).number, "history": [epoch.to_dict() for epoch in history]}
