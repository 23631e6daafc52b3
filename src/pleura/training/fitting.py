"""What a run gives to the code that fits one kind of model, and what it gets back."""

from dataclasses import dataclass, field, replace
from importlib import import_module
from typing import Any, NamedTuple

import torch

from pleura.datasets.cache import Films
from pleura.datasets.manifest import Rows
from pleura.inference.decisions import Calibration, Floats
from pleura.recipes.settings import Recipe

FITTERS = {"network": "neural", "graph": "graph", "lesion": "lesions"}  # the module for each kind of model


class Part(NamedTuple):
    """The training, validation or test split."""

    films: Films
    groups: Rows
    """Each film's patient, or its group of linked films."""


class Task(NamedTuple):
    training: Part
    validation: Part
    test: Part
    """Only for scoring rivals: nothing may be chosen on it."""
    device: torch.device


class Rival(NamedTuple):
    """Another method's logits, (films, classes). The run calibrates them as it does the model's."""

    validation: Floats
    test: Floats


@dataclass(frozen=True)
class Fitted:
    network: bytes
    calibration: Calibration
    precisions: list[str]
    card: dict[str, Any]
    """Entries for the model card. `limits` is added to the limits that all models have."""
    parts: dict[str, bytes] = field(default_factory=dict)
    rivals: dict[str, Rival] = field(default_factory=dict)
    """By name, for the report's comparison."""
    files: dict[str, str] = field(default_factory=dict)
    """Text for the run folder, by file name. Unlike the parts, it may name images."""
    validation: Floats | None = None
    """The graph's logits on the validation films, which save scoring them again."""


def fit(recipe: Recipe, task: Task) -> Fitted:
    torch.manual_seed(recipe.seed)
    fitted: Fitted = import_module(f"pleura.training.{FITTERS[recipe.kind]}").fit(recipe, task)
    # A class that training never showed can still rank well by luck, or by a likeness to another.
    labels = task.training.films.manifest.labels
    learned = (labels == 1).any(axis=0) & (labels == 0).any(axis=0)
    reliable = (learned & fitted.calibration.reliable).tolist()
    return replace(fitted, calibration=replace(fitted.calibration, reliable=reliable))


def assist(recipe: Recipe, task: Task) -> None:
    """The part of `fit` that further processes share."""
    torch.manual_seed(recipe.seed)
    if recipe.kind != "lesion":
        import_module("pleura.training.neural").train_classifier(recipe, task)
