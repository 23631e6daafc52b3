"""The models that a study scores: opened from a file, or trained when a trial first needs them."""

import os
import time
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from pleura.datasets.manifest import Strings
from pleura.datasets.splits import PARTS
from pleura.errors import PleuraError
from pleura.evaluation.scoring import measure
from pleura.inference.guard import GuardRules
from pleura.inference.loading import ready
from pleura.inference.model import Model
from pleura.inference.model_file import ModelFile, seen_record
from pleura.studies.cohort import Cohort, file_digest
from pleura.studies.folder import Folder, Trial

if TYPE_CHECKING:
    from pleura.recipes.settings import Recipe

ModelName = Model | str | os.PathLike[str]


class Parts(NamedTuple):
    training: Cohort
    validation: Cohort
    test: Cohort

    @classmethod
    def of(cls, cohort: Cohort, recipe: "Recipe", given: Strings | None = None) -> "Parts":
        splits = cohort.split(recipe.validation, recipe.test, recipe.seed, given)
        parts = cls(*(cohort.take(splits == part) for part in PARTS))
        for name, part in parts._asdict().items():
            if not part.manifest.has_contrast:
                raise PleuraError(
                    f"No class has both positive and negative images in the {name} split ({part}). A study "
                    "needs two classes and enough patients; `pleura audit` shows what the data holds."
                )
        return parts


@dataclass(frozen=True)
class Contender:
    key: Any
    """All that the model follows from."""
    make: Callable[[], ModelFile]

    @cached_property
    def model(self) -> Model:
        return ready(self.make())

    def score(self, cohort: Cohort) -> Trial:
        model = self.model
        films = cohort.films(model.file.preprocessing)
        evaluation = measure(model, films, cohort.groups, split="images", by=())
        seconds = [epoch["seconds"] for epoch in model.card.get("history", [])]
        facts = {
            "seconds_an_epoch": float(np.median(seconds)) if seconds else None,
            "seconds": model.card.get("trial_seconds"),
            "refused": len(evaluation.metrics["would_be_refused"]) / len(cohort),
        }
        return Trial(evaluation.scores, facts)

    def trial(self, folder: Folder, title: str, cohort: Cohort, suffix: str = ".npz") -> Trial:
        return folder.trial(title, [self.key, cohort.key], lambda: self.score(cohort), suffix)


def open_model(model: ModelName) -> ModelFile:
    file = model.file if isinstance(model, Model) else ModelFile.open(model)
    if file.kind == "nodules":
        raise PleuraError(f"{file.name} searches whole CT scans, so labelled images cannot measure it.")
    return file


def given(file: ModelFile) -> Contender:
    return Contender(file.checksum, lambda: file)


def trained(recipe: "Recipe", parts: Parts, keep: Folder | None = None) -> Contender:
    """`keep` stores the model, for studies that come back to it."""
    key = [recipe_key(recipe), parts.training.key, parts.validation.key]

    def make() -> ModelFile:
        if not keep:
            return _train(recipe, parts.training, parts.validation)
        if not (file := keep.file(key, ".trial")).exists():
            _train(recipe, parts.training, parts.validation).save(file)
        return ModelFile.open(file)

    return Contender(key, make)


def recipe_key(recipe: "Recipe") -> Any:
    settings = recipe.model_dump(mode="json", exclude={"device"})
    return [recipe.name, settings | {"weights": file_digest(settings.get("weights", ""))}]


def _train(recipe: "Recipe", training: Cohort, validation: Cohort) -> ModelFile:
    from pleura.training.fitting import Part, Task, fit
    from pleura.training.hardware import pick_device

    if recipe.kind == "lesion":  # a trial has no use for its rivals
        recipe = recipe.model_copy(update={"compare": False})
    learned, judged = (Part(one.films(recipe.preprocessing), one.groups) for one in (training, validation))
    start = time.monotonic()
    fitted = fit(recipe, Task(learned, judged, judged, pick_device(recipe.device)))  # it gets no test image
    card = fitted.card | {
        "trial_seconds": time.monotonic() - start,
        "recipe": recipe.name,
        "created": date.today().isoformat(),
        "data": training.manifest.name,
        "credit": training.manifest.credit,
        "limits": [
            "It is one trial of a study, and has no input guard. `pleura train` makes a model to use."
        ],
        "shortcuts": [],
        "split": {},
    }
    seen = (key for films, _ in (learned, judged) for key in (*films.manifest.patients, *films.digests))
    return ModelFile(
        name=recipe.name,
        classes=list(training.manifest.classes),
        preprocessing=recipe.preprocessing,
        calibration=fitted.calibration,
        guard_rules=GuardRules(least_fit=0, knows_poses=False, modalities=[]),
        precisions=fitted.precisions,
        card=card,
        network=fitted.network,
        guard=b"",
        seen=seen_record(seen, fitted.network),
        kind=recipe.kind,
        parts=fitted.parts,
    )
