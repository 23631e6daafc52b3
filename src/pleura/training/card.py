"""The model card: what a model was made from, how well it does, and its limits."""

import platform
from datetime import date
from importlib.metadata import version
from pathlib import Path
from typing import Any

from pleura.datasets.manifest import Manifest, Rows, Strings
from pleura.datasets.splits import PARTS
from pleura.evaluation.comparison import summarise
from pleura.evaluation.metrics import Scores
from pleura.evaluation.scoring import measure
from pleura.inference.model import Model
from pleura.recipes.settings import Recipe
from pleura.training.fitting import Fitted, Part

PACKAGES = ("pleura", "torch", "timm", "openvino", "numpy")


def versions() -> dict[str, str]:
    return {"python": platform.python_version(), **{package: version(package) for package in PACKAGES}}


def describe_training(
    recipe: Recipe, manifest: Manifest, splits: Strings, groups: Rows, fitted: Fitted
) -> dict[str, Any]:
    """The card, but for its figures. It holds no path and no patient id."""
    parts = {part: splits == part for part in PARTS}
    return {
        "created": date.today().isoformat(),
        "versions": versions(),
        "recipe": recipe.name,
        "settings": {key: Path(value).name if key == "weights" else value for key, value in recipe},
        "data": manifest.name,
        "patient_ids": manifest.has_patient_ids,
        "credit": manifest.credit,
        "split": {
            part: {
                "images": int(rows.sum()),
                "patients": len(set(groups[rows])),
                "own": bool((manifest.splits == part).any()),
                "positives": dict(
                    zip(manifest.classes, (manifest.labels[rows] == 1).sum(0).tolist(), strict=True)
                ),
            }
            for part, rows in parts.items()
        },
        **fitted.card,
        "limits": _limits(manifest, int(parts["train"].sum()), fitted),
    }


def figures(metrics: dict[str, Any]) -> dict[str, Any]:
    """The part of an evaluation that names no file."""
    keys = (
        "images",
        "patients",
        "classes",
        "mean",
        "mean_assessed",
        "one_label",
        "boxes",
        "outlines",
        "comparison",
    )
    return {key: metrics[key] for key in keys if key in metrics}


def validation_figures(model: Model, validation: Part, fitted: Fitted) -> dict[str, Any]:
    manifest, calibration = validation.films.manifest, model.file.calibration
    if fitted.validation is None or not manifest.boxes.keys().isdisjoint(manifest.paths):  # boxes need maps
        return figures(measure(model, *validation, split="val", by=()).metrics)
    probabilities, _, positive = calibration.decide(fitted.validation)
    scores = Scores(
        model.classes, calibration.reliable, manifest.labels, probabilities, positive, calibration.exclusive
    )
    return figures(summarise(scores, validation.groups, {}))


def _limits(manifest: Manifest, images: int, fitted: Fitted) -> list[str]:
    sources = len(set(manifest.details.get("source", [])))
    origin = f"{sources} sources" if sources > 1 else "one data set"
    limits = [
        f"It learned from {images:,} images of {origin}. Its figures, probabilities and thresholds hold "
        "for patients like those; other hospitals, ages, views and prevalences need their own evaluation.",
        "It knows only its own classes. A negative result does not mean that the image is normal.",
        *fitted.card.get("limits", []),
    ]
    if unreliable := fitted.calibration.not_assessed(manifest.classes):
        limits.append(
            f"Validation could not show it to beat chance on {', '.join(unreliable)}. "
            "These are not assessed, and never called positive."
        )
    if not manifest.has_patient_ids:
        limits.append(
            "Some images had no patient id. Copies and near-identical slices were kept in one split, but "
            "other images of one patient may be in two, which flatters the figures."
        )
    return limits
