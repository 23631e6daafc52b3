"""`pleura calibrate`: a model's probabilities, thresholds and reliability, refitted to a site."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import date
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pleura.datasets.cache import Films, decode
from pleura.datasets.checks.duplicates import find_duplicates
from pleura.datasets.loading import Data, load_data
from pleura.datasets.manifest import Rows
from pleura.engine import workers
from pleura.errors import PleuraError
from pleura.evaluation.comparison import summarise
from pleura.evaluation.metrics import Scores
from pleura.evaluation.refitting import FOLDS, Site, cross_fitted, refitted
from pleura.evaluation.scoring import shared_classes
from pleura.evaluation.unseen import seen_rows
from pleura.imaging.canvas import Canvas
from pleura.inference.decisions import Calibration, Decisions, Floats
from pleura.inference.loading import ready
from pleura.inference.model import Model
from pleura.inference.model_file import ModelFile
from pleura.inference.saving import UNCALIBRATED, new_file
from pleura.parallel import thread_map
from pleura.progress import track
from pleura.wording import FEW_PATIENTS, count

THRESHOLDS = ("f1", "youden")
OUTDATED = (UNCALIBRATED, "Validation could not show it to beat chance", "It was calibrated on")
"""How the limits begin that speak of an earlier calibration."""


@dataclass(frozen=True)
class Calibrated:
    model: Model = field(repr=False)
    metrics: dict[str, Any] = field(repr=False)
    """The card's `calibration`, with the figures `after` it and the `skipped` files."""


def calibrate(
    model: Model | str | os.PathLike[str],
    data: Data,
    *,
    out: str | os.PathLike[str],
    threshold: str | None = None,
    new_patients: bool = False,
    rename: Mapping[str, str] | None = None,
    uncertain: str = "mask",
    blank: str | None = None,
) -> Calibrated:
    """Refit a model to the patients of `data`, and write it to the new file `out`. Its network stays.

    `threshold` is "f1" or "youden"; by default, what the model was trained with.
    `new_patients` says that the ids come from another site, so that equal ids are not the same people.
    """
    file = model.file if isinstance(model, Model) else ModelFile.open(model)
    if file.kind == "nodules":
        raise PleuraError(f"{file.name} searches whole CT scans, so labelled images cannot calibrate it.")
    threshold = threshold or file.card.get("settings", {}).get("threshold", "f1")
    if threshold not in THRESHOLDS:
        raise PleuraError(f"threshold is {' or '.join(THRESHOLDS)}, not {threshold!r}")
    path, old = new_file(out), file.calibration
    manifest = load_data(data, rename=rename, uncertain=uncertain, blank=blank)
    model = ready(file, full_precision=True)
    shared = shared_classes(model, manifest)
    if old.exclusive and not manifest.exclusive:
        raise PleuraError(f"{file.name} gives each image one class, and {manifest.name} any number of them.")

    films, groups, left_out = _usable(file, decode(manifest, file.preprocessing), new_patients)
    logits, refused = _logits(model, films)
    films, groups, left_out["refused"] = films.take(~refused), groups[~refused], int(refused.sum())
    labels = np.full((len(films), len(file.classes)), np.nan, np.float32)
    labels[:, list(shared)] = films.manifest.labels[:, list(shared.values())]
    site = Site(logits[~refused], labels, groups)
    classes = site.well_known()
    if len(classes) <= old.exclusive:
        raise PleuraError(
            f"Calibration needs {'two classes' if old.exclusive else 'a class'} that {FEW_PATIENTS} patients "
            f"have and {FEW_PATIENTS} have not. {manifest.name} has "
            f"{count(len(set(groups)), 'usable patient')}. Left out: {_told(left_out)}."
        )

    new = refitted(old, site, classes, threshold)
    record = {
        "created": date.today().isoformat(),
        "model": file.name,
        "data": manifest.name,
        "threshold": threshold,
        "folds": FOLDS,
        "left_out": left_out,
        "refitted": [file.classes[at] for at in classes],
        "before": _figures(file, old, old.decide(site.logits), site, list(shared)),
    }
    after = _figures(file, new, cross_fitted(old, site, classes, threshold), site, list(shared))
    if not old.exclusive or len(file.classes) == 2:  # a softmax of two is a sigmoid
        _keep_ranking(after, _figures(file, new, new.decide(site.logits), site, list(shared)))
    file = replace(
        file,
        name=path.stem,
        calibration=new,
        card=_card(file, new, record, after),
        path=path,
        **file.seen_with([*films.manifest.patients, *films.digests]),
    )
    file.save(path)
    skipped = [row._asdict() for row in films.manifest.skipped]
    return Calibrated(ready(file), record | {"after": after, "skipped": skipped})


def _usable(file: ModelFile, films: Films, new_patients: bool) -> tuple[Films, Rows, dict[str, int]]:
    """The films and groups of the patients who are neither kept for testing nor known to the model."""
    groups = find_duplicates(films).groups(films.manifest.patients)
    tested = np.isin(groups, groups[films.manifest.splits == "test"])
    if tested.all():
        raise PleuraError(
            f"Every patient of {films.manifest.name} is in its test split, which is kept for evaluate."
        )
    films, groups = films.take(~tested), groups[~tested]
    seen = seen_rows(file, films, groups, new_patients=new_patients)
    return films.take(~seen), groups[~seen], {"test": int(tested.sum()), "seen": int(seen.sum())}


def _logits(model: Model, films: Films) -> tuple[Floats, NDArray[np.bool_]]:
    """As `predict` would compute them, and whether it would refuse the film."""

    def read(job: tuple[str, Canvas]) -> tuple[list[float], bool]:
        refusal, pose = model.verdict(*job)
        return model.reading(*job, pose).logits.tolist(), bool(refusal)

    jobs = zip(films.manifest.paths, films.canvases(), strict=True)
    logits, refused = zip(*track(thread_map(read, jobs, workers()), "Scoring", len(films)), strict=True)
    return np.array(logits), np.array(refused)


def _figures(
    file: ModelFile, calibration: Calibration, decisions: Decisions, site: Site, shared: list[int]
) -> dict[str, Any]:
    scores = Scores(
        classes=[file.classes[at] for at in shared],
        reliable=[calibration.reliable[at] for at in shared],
        labels=site.labels[:, shared],
        probabilities=decisions.probabilities[:, shared],
        positive=(decisions.positive & calibration.reliable)[:, shared],
        exclusive=calibration.exclusive,
    )
    return summarise(scores, site.groups, {})


def _keep_ranking(folded: dict[str, Any], whole: dict[str, Any]) -> None:
    """Sigmoids keep a class's order whatever their fit, whereas mixing the folds' scales would blur it."""
    ours, theirs = ([one["mean"], one["mean_assessed"], *one["classes"].values()] for one in (folded, whole))
    for figures, exact in zip(ours, theirs, strict=True):
        figures.update(auroc=exact["auroc"], average_precision=exact["average_precision"])


def _told(left_out: dict[str, int]) -> str:
    reasons = {
        "test": "of test patients",
        "seen": "of patients that it was fitted on",
        "refused": "that it refuses",
    }
    return ", ".join(f"{count(n, 'image')} {reasons[why]}" for why, n in left_out.items() if n) or "none"


def _card(file: ModelFile, new: Calibration, record: dict[str, Any], after: dict[str, Any]) -> dict[str, Any]:
    """Its earlier test figures were of other thresholds, so the site's take their place."""
    card = dict(file.card)
    if "test" in card and "calibration" not in card:
        card["training_test"] = card["test"]
    kept = [name for name in file.classes if name not in record["refitted"]]
    limits = [
        f"It was calibrated on {record['created']} to {count(after['images'], 'image')} of {record['data']} "
        f"(left out: {_told(record['left_out'])}), so its probabilities and thresholds hold for patients "
        "like those. Its test figures are of those images, each scored by a calibration that was fitted "
        "without its patient."
    ]
    if kept:
        limits[0] += f" These had too few patients there, and stay as they were: {', '.join(kept)}."
    if never := [name for name in card.get("uncalibrated", []) if name in kept]:
        limits[0] += f" Never calibrated, nor shown to beat chance: {', '.join(never)}."
    if unreliable := new.not_assessed(file.classes):
        limits.append(
            f"{OUTDATED[1]} on {', '.join(unreliable)}. These are not assessed, and never called positive."
        )
    limits += [limit for limit in card["limits"] if not limit.startswith(OUTDATED)]
    return card | {"calibration": record, "uncalibrated": never, "test": after, "limits": limits}
