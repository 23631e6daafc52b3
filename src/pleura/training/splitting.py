"""A run's data in three parts, checked for whether anything can be learned from them."""

import hashlib
import json
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from pleura.datasets.cache import Films
from pleura.datasets.identity import data_fingerprint
from pleura.datasets.manifest import Manifest, Rows, Strings
from pleura.datasets.splits import LEAKED, PARTS
from pleura.errors import PleuraError
from pleura.progress import say
from pleura.recipes.settings import Recipe
from pleura.reports.tables import write_csv
from pleura.training.fitting import Part, Task

FEWEST_IMAGES = 20


class Split(NamedTuple):
    films: Films
    groups: Rows
    """Each film's patient, or its group of linked films."""
    parts: Strings
    """Each film's: train, val, test or leaked."""

    def task(self, device: torch.device) -> Task:
        training, validation, test = (
            Part(self.films.take(self.parts == part), self.groups[self.parts == part]) for part in PARTS
        )
        return Task(training, validation, test, device)

    def facts(self) -> dict[str, Any]:
        """Two runs train alike only if these are equal."""
        manifest = self.films.manifest
        boxes = [
            np.array(manifest.boxes.get(path, []), str).tolist() for path in manifest.paths if manifest.boxes
        ]
        columns = (self.films.digests, manifest.label_texts(), self.groups.tolist(), self.parts, boxes)
        return {
            "images": len(manifest),
            "classes": list(manifest.classes),
            "fingerprint": data_fingerprint(self.films),
            "arrangement": hashlib.sha256(json.dumps(columns, default=list).encode()).hexdigest()[:16],
        }

    def leaked(self) -> dict[str, int]:
        rows = self.parts == LEAKED
        return {"images": int(rows.sum()), "patients": len(set(self.groups[rows]))}

    def announce(self) -> None:
        manifest = self.films.manifest
        kind = "one an image" if manifest.exclusive else "any number an image"
        say(f"{manifest.name}: {len(manifest):,} images, {len(manifest.classes)} classes, {kind}")
        unit = "patients" if manifest.has_patient_ids else "groups"
        for part in PARTS:
            rows = self.parts == part
            absent = np.array(manifest.classes)[~(manifest.labels[rows] == 1).any(axis=0)]
            lacking = f"; none has {', '.join(absent)}" if len(absent) else ""
            say(f"  {part:5} {rows.sum():7,} images of {len(set(self.groups[rows])):,} {unit}{lacking}")
        if leaked := self.leaked()["images"]:
            say(f"  Left out: {leaked:,} images whose patient or picture is in an earlier split")

    def write(self, path: Path) -> None:
        manifest = self.films.manifest
        columns = manifest.paths, manifest.label_texts(), manifest.patients, self.groups.tolist(), self.parts
        rows = ((*row, "") for row in zip(*columns, strict=True))
        skipped = ((row.path, "", "", "", "skipped", row.reason) for row in manifest.skipped)
        write_csv(path, ("path", "label", "patient", "group", "split", "reason"), [*rows, *skipped])


def check_size(manifest: Manifest) -> None:
    if len(manifest) < FEWEST_IMAGES:
        raise PleuraError(
            f"{manifest.name} has {len(manifest)} readable images; training needs {FEWEST_IMAGES}"
        )
    if not (manifest.has_contrast or "mask" in manifest.details):
        raise PleuraError(
            f"No class of {manifest.name} ({', '.join(manifest.classes)}) has both positive and negative "
            "images. Training needs at least two classes, or images with a finding and without it."
        )


def check_parts(recipe: Recipe, task: Task) -> None:
    """Stop where training could only give a model that means nothing."""
    parts = {"training": task.training, "validation": task.validation, "test": task.test}
    for part, (films, _) in parts.items():
        # Masks can be learned from one class.
        segments = recipe.kind == "lesion" and "mask" in films.manifest.details and len(films)
        if not (films.manifest.has_contrast or segments):
            raise PleuraError(
                f"No class has both positive and negative images in the {part} split ({len(films)} images). "
                "Training needs at least two classes, and enough different patients and pictures for three "
                "splits; `pleura audit` shows what the data holds."
            )
