"""`pleura train`: split, train, calibrate, test, and write it all down."""

import os
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from pleura.datasets.cache import decode
from pleura.datasets.checks.examination import examine
from pleura.datasets.checks.shortcuts import shortcut_baselines
from pleura.datasets.loading import Data, load_data
from pleura.datasets.manifest import Manifest, Rows, Strings
from pleura.datasets.splits import LEAKED, PARTS, assign_splits
from pleura.errors import PleuraError
from pleura.evaluation.scoring import measure
from pleura.inference.loading import ready
from pleura.inference.model import Model
from pleura.inference.model_file import ModelFile, seen_record
from pleura.progress import say
from pleura.recipes import find_recipe
from pleura.reports.evaluation import write_evaluation
from pleura.reports.tables import write_csv
from pleura.storage import new_folder, write_text
from pleura.training.card import describe_training, figures
from pleura.training.fitting import Part, Task, fit
from pleura.training.guard import train_guard
from pleura.training.hardware import pick_device
from pleura.training.planning import planned
from pleura.training.rivals import rival_scores
from pleura.wording import few_patients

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
    plan = planned(plan, manifest, device)

    films = decode(manifest, plan.preprocessing)
    manifest = films.manifest
    audit = examine(films)
    groups = audit.duplicates.groups(manifest.patients)
    splits = assign_splits(manifest, groups, validation=plan.validation, test=plan.test, seed=plan.seed)
    training, validation, test = (Part(films.take(splits == part), groups[splits == part]) for part in PARTS)
    task = Task(training, validation, test, device)
    _check_parts(manifest, task, segments=plan.kind == "lesion" and "mask" in manifest.details)
    _announce(manifest, splits, groups)
    for finding in audit.findings:
        say(f"  {finding.severity.capitalize()}: {finding.message}")
    shortcuts = shortcut_baselines(
        films, np.flatnonzero(splits == "train"), np.flatnonzero(splits == "test"), groups
    )

    fitted = fit(plan, task)
    if (unreliable := fitted.calibration.not_assessed(manifest.classes)) and manifest.has_contrast:
        say(
            f"Not assessed, as {len(validation.films):,} validation images cannot show the model to beat "
            f"chance: {', '.join(unreliable)}. More data or --set validation=SHARE may change that."
        )
    guard, guard_rules = train_guard(training.films, validation.films, device)

    seen = splits != "test"
    file = ModelFile(
        name=folder.resolve().name,
        classes=list(manifest.classes),
        preprocessing=plan.preprocessing,
        calibration=fitted.calibration,
        guard_rules=guard_rules,
        precisions=fitted.precisions,
        card=describe_training(plan, manifest, splits, groups, fitted),
        network=fitted.network,
        guard=guard,
        seen=seen_record([*manifest.patients[seen], *films.digests[seen]], fitted.network),
        kind=plan.kind,
        parts=fitted.parts,
        path=folder / "model.pleura",
    )
    for name, text in fitted.files.items():
        write_text(folder / name, text)
    model = ready(file)
    leaked = {"images": int((splits == LEAKED).sum()), "patients": len(set(groups[splits == LEAKED]))}
    validated = measure(model, *task.validation, split="val")
    tested = measure(
        model, *task.test, split="test", left_out=leaked, rivals=rival_scores(fitted, task, plan.threshold)
    )
    file.card.update(
        shortcuts=[asdict(shortcut) for shortcut in shortcuts],
        validation=figures(validated.metrics),
        test=figures(tested.metrics),
    )
    file.card["limits"] += filter(None, [few_patients(tested.metrics)])
    file.save(folder / "model.pleura")
    _write_split(folder / "split.csv", manifest, splits, groups)
    tested.metrics.update(shortcuts=file.card["shortcuts"], audit=[one._asdict() for one in audit.findings])
    write_evaluation(folder, tested, file.card, training=True)
    return Run(folder, model, tested.metrics)


def _check_parts(manifest: Manifest, task: Task, *, segments: bool) -> None:
    """Stop where training could only give a model that means nothing."""
    if len(manifest) < FEWEST_IMAGES:
        raise PleuraError(
            f"{manifest.name} has {len(manifest)} readable images; training needs {FEWEST_IMAGES}"
        )
    for part, (films, _) in {
        "training": task.training,
        "validation": task.validation,
        "test": task.test,
    }.items():
        if not (
            films.manifest.has_contrast or (segments and len(films))
        ):  # masks can be learned from one class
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
    labels = manifest.label_texts()
    rows = zip(
        manifest.paths, labels, manifest.patients, groups.tolist(), splits, [""] * len(manifest), strict=True
    )
    skipped = ((row.path, "", "", "", "skipped", row.reason) for row in manifest.skipped)
    write_csv(path, ("path", "label", "patient", "group", "split", "reason"), [*rows, *skipped])
