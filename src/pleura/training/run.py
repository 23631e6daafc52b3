"""`pleura train`: split, train, calibrate, test, and write it all down."""

import os
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch

from pleura.datasets.cache import Films, decode
from pleura.datasets.checks.examination import examine
from pleura.datasets.checks.shortcuts import shortcut_baselines
from pleura.datasets.loading import Data, load_data
from pleura.datasets.manifest import Manifest, Rows, Strings
from pleura.datasets.splits import LEAKED, PARTS, assign_splits
from pleura.errors import PleuraError
from pleura.evaluation.scoring import measure
from pleura.inference.model import Model
from pleura.inference.model_file import ModelFile, seen_record
from pleura.progress import say
from pleura.recipes import find_recipe
from pleura.reports.evaluation import write_evaluation
from pleura.reports.tables import write_csv
from pleura.storage import new_folder
from pleura.training.card import describe_training, figures
from pleura.training.guard import train_guard
from pleura.training.hardware import computes_bfloat16, pick_device
from pleura.training.loop import Trainer, best_epoch
from pleura.training.shipping import ship

FEWEST_IMAGES = 20


@dataclass(frozen=True)
class Run:
    folder: Path
    model: Model = field(repr=False)
    metrics: dict[str, Any] = field(repr=False)
    """On the test patients: what metrics.json holds."""


def train(
    data: Data,
    *,
    out: str | os.PathLike[str],
    recipe: str = "auto",
    settings: Mapping[str, Any] | None = None,
    as_published: bool = False,
    rename: Mapping[str, str] | None = None,
    uncertain: str = "mask",
    blank: str | None = None,
) -> Run:
    """Train a model on `data` and write it, its split, test figures and report to the new folder `out`."""
    plan = find_recipe(recipe).configured(settings or {}, as_published=as_published)
    device = pick_device(plan.device)
    manifest = load_data(data, rename=rename, uncertain=uncertain, blank=blank)
    folder = new_folder(out)
    torch.manual_seed(plan.seed)
    network = plan.network(len(manifest.classes))

    films = decode(manifest, plan.preprocessing)
    manifest = films.manifest
    audit = examine(films)
    groups = audit.duplicates.groups(manifest.patients)
    splits = assign_splits(manifest, groups, validation=plan.validation, test=plan.test, seed=plan.seed)
    training, validation, test = (films.take(splits == part) for part in PARTS)
    _check_parts(manifest, training, validation, test)
    _announce(manifest, splits, groups)
    for finding in audit.findings:
        say(f"  {finding.severity.capitalize()}: {finding.message}")
    shortcuts = shortcut_baselines(
        films, np.flatnonzero(splits == "train"), np.flatnonzero(splits == "test"), groups
    )

    say(f"Training {plan.name} on {device.type} in {'bfloat16' if computes_bfloat16(device) else 'float32'}")
    network, history = Trainer(network, plan, training, device).fit(validation)
    say(f"Keeping epoch {best_epoch(history).number}; exporting and calibrating it")
    shipped = ship(network, validation, groups[splits == "val"], plan.threshold)
    if unreliable := shipped.calibration.not_assessed(manifest.classes):
        say(
            f"Not assessed, as {len(validation):,} validation images cannot show the model to beat chance: "
            f"{', '.join(unreliable)}. More data, epochs or --set validation=SHARE may change that."
        )
    guard, guard_rules = train_guard(training, validation, device)

    fitted = splits != "test"
    file = ModelFile(
        name=folder.resolve().name,
        classes=list(manifest.classes),
        preprocessing=plan.preprocessing,
        calibration=shipped.calibration,
        guard_rules=guard_rules,
        precisions=shipped.precisions,
        card=describe_training(plan, manifest, splits, groups, shipped.calibration),
        network=shipped.graph,
        guard=guard,
        seen=seen_record([*manifest.patients[fitted], *films.digests[fitted]], shipped.graph),
    )
    model = Model(file)
    leaked = {"images": int((splits == LEAKED).sum()), "patients": len(set(groups[splits == LEAKED]))}
    validated = measure(model, validation, groups[splits == "val"], split="val")
    tested = measure(model, test, groups[splits == "test"], split="test", left_out=leaked)
    file.card.update(
        epoch=best_epoch(history).number,
        history=[asdict(epoch) for epoch in history],
        precision=shipped.checks,
        shortcuts=[asdict(shortcut) for shortcut in shortcuts],
        validation=figures(validated.metrics),
        test=figures(tested.metrics),
    )
    file.save(folder / "model.pleura")
    _write_split(folder / "split.csv", manifest, splits, groups)
    tested.metrics.update(shortcuts=file.card["shortcuts"], audit=[one._asdict() for one in audit.findings])
    write_evaluation(folder, tested, file.card, training=True)
    return Run(folder, model, tested.metrics)


def _check_parts(manifest: Manifest, training: Films, validation: Films, test: Films) -> None:
    """Stop where training could only give a model that means nothing."""
    if len(manifest) < FEWEST_IMAGES:
        raise PleuraError(
            f"{manifest.name} has {len(manifest)} readable images; training needs {FEWEST_IMAGES}"
        )
    for part, films in {"training": training, "validation": validation, "test": test}.items():
        labels = films.manifest.labels
        if not ((labels == 1).any(axis=0) & (labels == 0).any(axis=0)).any():
            raise PleuraError(
                f"No class has both positive and negative images in the {part} split ({len(films)} images). "
                "Training needs at least two classes, and enough different patients and pictures for three "
                "splits; `pleura audit` shows what the data holds."
            )


def _announce(manifest: Manifest, splits: Strings, groups: Rows) -> None:
    kind = "one an image" if manifest.exclusive else "any number an image"
    say(f"{manifest.name}: {len(manifest):,} images, {len(manifest.classes)} classes, {kind}")
    unit = "patients" if manifest.has_patient_ids else "groups"
    for part in PARTS:
        rows = splits == part
        absent = np.array(manifest.classes)[~(manifest.labels[rows] == 1).any(axis=0)]
        lacking = f"; none has {', '.join(absent)}" if len(absent) else ""
        say(f"  {part:5} {rows.sum():7,} images of {len(set(groups[rows])):,} {unit}{lacking}")
    if LEAKED in splits:
        say(
            f"  Left out: {(splits == LEAKED).sum():,} images whose patient or picture is in an earlier split"
        )


def _write_split(path: Path, manifest: Manifest, splits: Strings, groups: Rows) -> None:
    names = np.array(manifest.classes)
    labels = ("|".join(names[row == 1]) for row in manifest.labels)
    rows = zip(
        manifest.paths, labels, manifest.patients, groups.tolist(), splits, [""] * len(manifest), strict=True
    )
    skipped = ((row.path, "", "", "", "skipped", row.reason) for row in manifest.skipped)
    write_csv(path, ("path", "label", "patient", "group", "split", "reason"), [*rows, *skipped])
