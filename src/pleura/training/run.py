"""`pleura train`: split, train, calibrate, test, and write it all down."""

import json
import os
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from pleura.datasets.checks.shortcuts import shortcut_baselines
from pleura.datasets.loading import Data, load_data
from pleura.errors import PleuraError
from pleura.evaluation.box_fitting import with_box_rules
from pleura.evaluation.focus import with_focus
from pleura.evaluation.localisation import stray_boxes
from pleura.evaluation.scoring import measure
from pleura.inference.loading import load, ready
from pleura.inference.model import Model
from pleura.inference.model_file import ModelFile, seen_record
from pleura.progress import say
from pleura.recipes import find_recipe
from pleura.recipes.auto import AutoRecipe
from pleura.recipes.settings import Recipe
from pleura.reports.evaluation import write_evaluation
from pleura.storage import write_text
from pleura.training.card import describe_training, figures, validation_figures
from pleura.training.fitting import Fitted, Task, assist, fit
from pleura.training.folder import MODEL, RunFolder, run_folder
from pleura.training.guard import train_guard
from pleura.training.hardware import pick_device, seed_from
from pleura.training.job import Job
from pleura.training.rivals import rival_scores
from pleura.training.splitting import Split, check_parts
from pleura.training.team import joined, launch_of
from pleura.training.tuning import Origin
from pleura.wording import few_patients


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
    start: Model | str | os.PathLike[str] | None = None,
    new_patients: bool = False,
    resume: bool = False,
    rename: Mapping[str, str] | None = None,
    uncertain: str = "mask",
    blank: str | None = None,
) -> Run:
    """Train a model on `data` and write it, its split, test figures and report to the new folder `out`.

    `start` is a model to fine-tune, and `new_patients` says that equal ids there are other people.
    `resume` goes on with the run in `out`, if there is one.
    Under torchrun or srun, only the first process returns; the others exit when their work is done.
    """
    origin = None
    if start is not None:
        origin = Origin.open(start, recipe, as_published=as_published, new_patients=new_patients)
        asked: Recipe = origin.recipe(settings or {})
    else:
        asked = find_recipe(recipe).configured(settings or {}, as_published=as_published)
    launch = launch_of(os.environ)
    device = pick_device(asked.device, launch.local_rank)
    with joined(launch, device) as team:
        manifest = load_data(data, rename=rename, uncertain=uncertain, blank=blank)
        job = Job(asked, origin, manifest, device, team)
        if team.leads:
            with run_folder(out, job.request(), resume=resume) as folder:
                return _lead(job, folder)
        _follow(job)
    raise SystemExit(0)


def _lead(job: Job, folder: RunFolder) -> Run:
    stored = folder.record.get("planned") or job.decide()
    job.team.from_first(json.dumps(stored).encode())
    plan = job.plan(stored)
    split, audit = job.split(plan)
    task, facts = split.task(job.device), split.facts()
    check_parts(plan, task)
    folder.begin(stored, facts)
    job.team.from_first(b"" if folder.finished else json.dumps(facts).encode())
    if folder.finished:
        say(f"{folder.path} is finished already")
        return Run(folder.path, load(folder.path), json.loads((folder.path / "metrics.json").read_bytes()))

    split.announce()
    for finding in audit.findings:
        say(f"  {finding.severity.capitalize()}: {finding.message}")
    takes_boxes = isinstance(plan, AutoRecipe)
    if takes_boxes and (stray_boxes(task.training.films) or stray_boxes(task.validation.films)):
        takes_boxes = False
        say("  Warning: Boxes that lie outside their images are not used. Give them in the file's pixels.")
    shortcuts = shortcut_baselines(
        split.films,
        np.flatnonzero(split.parts == "train"),
        np.flatnonzero(split.parts == "test"),
        split.groups,
    )
    with folder.training(), job.team.at_work():
        fitted = fit(plan, task)
        file = _pack(folder.path, plan, split, task, fitted, job.origin)
    for name, text in fitted.files.items():
        write_text(folder.path / name, text)

    model = ready(file)
    if isinstance(plan, AutoRecipe) and plan.placed:
        model = ready(file := with_focus(model, task.validation.films, mirrored=plan.mirror != "never"))
    if takes_boxes and (ruled := with_box_rules(model, *task.validation)):
        model = ready(file := ruled)
    rivals = rival_scores(fitted, task, plan.threshold)
    tested = measure(model, *task.test, split="test", left_out=split.leaked(), rivals=rivals)
    file.card.update(
        fingerprint=facts["fingerprint"],
        shortcuts=[asdict(shortcut) for shortcut in shortcuts],
        validation=validation_figures(model, task.validation, fitted),
        test=figures(tested.metrics),
    )
    file.card["limits"] += filter(None, [few_patients(tested.metrics)])
    tested.metrics.update(shortcuts=file.card["shortcuts"], audit=[one._asdict() for one in audit.findings])
    with folder.results() as results:
        file.save(results / MODEL)
        split.write(results / "split.csv")
        write_evaluation(results, tested, file.card, training=True)
    return Run(folder.path, model, tested.metrics)


def _follow(job: Job) -> None:
    """Take a share of each batch. The first process decides and writes everything."""
    plan = job.plan(json.loads(job.team.from_first()))
    split, _ = job.split(plan)
    if facts := job.team.from_first():
        if json.loads(facts) != split.facts():
            raise PleuraError(f"Process {job.team.rank} reads other data than the first process does")
        with job.team.at_work():
            assist(plan, split.task(job.device))


def _pack(
    folder: Path, plan: Recipe, split: Split, task: Task, fitted: Fitted, origin: Origin | None
) -> ModelFile:
    manifest, seen = split.films.manifest, split.parts != "test"
    if (unreliable := fitted.calibration.not_assessed(manifest.classes)) and manifest.has_contrast:
        say(
            f"Not assessed, as {len(task.validation.films):,} validation images cannot show the model to "
            f"beat chance: {', '.join(unreliable)}. More data or --set validation=SHARE may change that."
        )
    seed_from((plan.seed,), task.device)
    guard, guard_rules = train_guard(task.training.films, task.validation.films, task.device)
    keys = [*manifest.patients[seen], *split.films.digests[seen]]
    file = ModelFile(
        name=folder.resolve().name,
        classes=list(manifest.classes),
        preprocessing=plan.preprocessing,
        calibration=fitted.calibration,
        guard_rules=guard_rules,
        precisions=fitted.precisions,
        card=describe_training(plan, manifest, split.parts, split.groups, fitted),
        network=fitted.network,
        guard=guard,
        seen=seen_record(keys, fitted.network),
        kind=plan.kind,
        parts=fitted.parts,
        path=folder / MODEL,
    )
    return origin.inherit(file, keys) if origin else file
