"""Fills in the settings that `auto` leaves to the data and the hardware. See docs/auto.md."""

import math
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import torch

from pleura.datasets.manifest import Manifest, evenly
from pleura.errors import PleuraError
from pleura.imaging.image import UnreadableError
from pleura.imaging.reader import read_image
from pleura.progress import say
from pleura.recipes.auto import AutoRecipe
from pleura.recipes.settings import Recipe
from pleura.training.forecast import Forecast
from pleura.training.guidance import boxed_classes
from pleura.wording import count

SAMPLE = 15  # images that are read for their size and modality
SMALLEST_SIZE, CPU_SIZE, GPU_SIZE = 128, 320, 384
IMAGES_TO_SEE = 30_000
FEWEST_EPOCHS, MOST_EPOCHS = 5, 30
VALIDATION_IMAGES = 600
MIRRORING = {"never": "no mirroring", "across": "mirroring", "any": "mirroring and quarter turns"}
ONE_SIDED = re.compile(r"(?<![a-z])(left|right|lt|rt|l|r|[rl][uml]l)(?![a-z])|situs|dextro|levo|mirror|flip")


class Survey(NamedTuple):
    side: int
    """The median of the images' longer sides."""
    modality: str
    """Empty where it is mixed or unknown."""


def planned(recipe: Recipe, manifest: Manifest, device: torch.device, *, study: bool = False) -> Recipe:
    """The recipe with every setting decided. Those that were given stay as they are."""
    if not isinstance(recipe, AutoRecipe):
        return recipe
    survey, given = _survey(manifest), recipe.model_fields_set

    def changed(plan: AutoRecipe, settings: dict[str, Any]) -> AutoRecipe:
        return plan.model_copy(update={key: value for key, value in settings.items() if key not in given})

    share = round(min(max(VALIDATION_IMAGES / len(manifest), 0.1), 0.2, (1 - recipe.test) / 2), 2)
    plan = changed(recipe, {"validation": share})
    plan = changed(plan, _suited(plan, manifest, survey, device))
    forecast = Forecast(plan, manifest, device)
    if plan.minutes:
        best = plan
        for economy in _economies(best, forecast.images.training):
            plan = changed(best, economy)
            if forecast.minutes(plan) <= plan.minutes:
                break
        else:
            raise PleuraError(
                f"minutes={plan.minutes:g} is too few: with these data and settings, the shortest run here "
                f"takes about {count(math.ceil(forecast.minutes(plan)), 'minute')}"
            )
    _announce(plan, manifest, survey, forecast, study)
    return plan


def _survey(manifest: Manifest) -> Survey:
    sides, modalities = [], set(manifest.details.get("modality", []))
    for path in manifest.paths[evenly(len(manifest), SAMPLE)]:
        with suppress(UnreadableError):  # decoding names each of them
            image = read_image(path)
            sides.append(max(image.width, image.height))
            modalities.add(image.modality or "")
    modalities -= {""}
    return Survey(int(np.median(sides or [SMALLEST_SIZE])), modalities.pop() if len(modalities) == 1 else "")


def _suited(plan: AutoRecipe, manifest: Manifest, survey: Survey, device: torch.device) -> dict[str, Any]:
    images = Forecast.counted(plan, manifest).training
    sided = any(ONE_SIDED.search(_words(name)) for name in manifest.classes)
    crops = survey.modality == "ct" and survey.side < SMALLEST_SIZE  # of lesions, which have no one way up
    settings: dict[str, Any] = {
        "epochs": min(max(round(IMAGES_TO_SEE / images), FEWEST_EPOCHS), MOST_EPOCHS),
        "batch_size": 16 if images < 10_000 else 32 if images < 40_000 else 64,
        "loss": "weighted" if manifest.exclusive else "asymmetric",
        "mirror": "never" if sided else "any" if crops else "across",
    }
    if plan.has_default_backbone:  # another may take one size only
        largest = GPU_SIZE if device.type == "cuda" else CPU_SIZE
        settings["size"] = min(max(math.ceil(survey.side / 32) * 32, SMALLEST_SIZE), largest)
    return settings


def _words(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()


def _economies(plan: AutoRecipe, images: int) -> Iterator[dict[str, Any]]:
    """Ever shorter runs: fewer epochs, then smaller images, then less than the whole data."""
    least = min(plan.epochs, FEWEST_EPOCHS - 1)
    yield from ({"epochs": epochs} for epochs in range(plan.epochs, least - 1, -1))
    resizable = plan.has_default_backbone
    sizes = range(plan.size, min(plan.size, SMALLEST_SIZE) - 1, -32) if resizable else [plan.size]
    yield from ({"epochs": least, "size": size} for size in sizes)
    yield from ({"epochs": epochs, "size": sizes[-1]} for epochs in range(least, 0, -1))
    steps = images // plan.batch_size
    while (steps := steps * 3 // 4) >= 30:
        yield {"epochs": 1, "size": sizes[-1], "steps": steps}


def _announce(plan: AutoRecipe, manifest: Manifest, survey: Survey, forecast: Forecast, study: bool) -> None:
    cases, kind = (manifest.labels == 1).sum(axis=0), {"ct": "CT", "xray": "X-ray"}.get(survey.modality)
    early, boxed = plan.size_in(1), boxed_classes(manifest.take(manifest.splits != "test"))
    span = " to ".join(f"{one:,}" for one in sorted({cases.min(), cases.max()}))
    minutes = min(math.ceil(forecast.minutes(plan)), plan.minutes or math.inf)
    budget = "--set minutes=M" if study else "--minutes"
    lines = [
        f"Plan for {len(manifest):,} {f'{kind} ' if kind else ''}images of about {survey.side:,} px, "
        f"with {span} a class:",
        f"{plan.backbone}{f', its first {plan.blocks} blocks,' if plan.blocks else ''} at {plan.size} px"
        + (f" ({early} px at first)" if early != plan.size else ""),
        f"{count(plan.epochs, 'epoch')}{f' of {plan.steps:,} steps' if plan.steps else ''} in batches of "
        f"{plan.batch_size}, {plan.loss} loss, {MIRRORING[plan.mirror]}",
        *([f"Readers' boxes guide {len(boxed)} of its maps"] if boxed and plan.box_weight else []),
        f"About {minutes:,g} minute{'s' * (minutes != 1)}{' a training' * study} "
        f"on this {forecast.device.type.upper()}" + ("" if plan.minutes else f"; {budget} sets a budget"),
    ]
    say("\n  ".join(lines))
