"""Fits a recipe that is one network."""

from dataclasses import asdict

from pleura.recipes.neural import NeuralRecipe
from pleura.training.fitting import Fitted, Task
from pleura.training.loop import Trainer, best_epoch
from pleura.training.shipping import ship


def fit(recipe: NeuralRecipe, task: Task) -> Fitted:
    network = recipe.network(len(task.training.films.manifest.classes))
    network, history = Trainer(network, recipe, task.training.films, task.device).fit(task.validation.films)
    shipped = ship(network, *task.validation, recipe.threshold)
    card = {
        "epoch": best_epoch(history).number,
        "history": [asdict(epoch) for epoch in history],
        "precision": shipped.checks,
    }
    return Fitted(shipped.graph, shipped.calibration, shipped.precisions, card)
