"""The figures that studies show, and the way that each study ends."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pleura import __version__
from pleura.datasets.manifest import Rows
from pleura.evaluation.bootstrap import Estimate
from pleura.evaluation.comparison import summarise
from pleura.evaluation.metrics import Scores
from pleura.reports.study import Panel, Plot, Study, write_study
from pleura.reports.study_table import Table
from pleura.studies.cohort import Cohort
from pleura.studies.folder import Folder
from pleura.wording import FEW_PATIENTS, count

if TYPE_CHECKING:
    from pleura.recipes.settings import Recipe

Summary = dict[str, Any]
"""As `evaluation.comparison.summarise` gives it."""
AUROC, BALANCED, RIGHTLY, ERROR = "AUROC", "Balanced accuracy", "Classed rightly", "Calibration error"
FIGURES = {
    AUROC: ("mean", "auroc"),
    "Average precision": ("mean", "average_precision"),
    BALANCED: ("one_label", "balanced_accuracy"),
    RIGHTLY: ("one_label", "accuracy"),
    "One-against-rest accuracy": ("mean", "accuracy"),
    "F1": ("mean", "f1"),
    ERROR: ("mean", "calibration_error"),
}
UNDEFINED = Estimate(None, None, None)


def figure_of(summary: Summary, name: str) -> Estimate:
    part, key = FIGURES[name]
    return Estimate(**summary[part][key]) if part in summary else UNDEFINED


def headline(scores: Scores) -> list[str]:
    """The figures that suit the kind of labels."""
    return [AUROC, *([BALANCED, RIGHTLY] if scores.exclusive else ["Average precision", "F1"]), ERROR]


def cells(summary: Summary, names: Iterable[str]) -> dict[str, Estimate]:
    return {name: figure_of(summary, name) for name in names}


def lead(scores: Scores, over: Scores, groups: Rows) -> Estimate:
    """In mean AUROC, with the interval that the same resampled patients give."""
    return Estimate(**summarise(scores, groups, {"": over})["comparison"]["rivals"][""]["lead"]["auroc"])


def class_panel(title: str, metric: str, summaries: Mapping[str, Summary]) -> Panel:
    classes = list(next(iter(summaries.values()))["classes"])
    series = {
        name: [Estimate(**summary["classes"][one][metric]) for one in classes]
        for name, summary in summaries.items()
    }
    return Panel(title, classes, series)


def unassessed(scores: Mapping[str, Scores]) -> list[str]:
    """A note on the classes that some of these models never call."""
    doubted: dict[str, list[str]] = {}
    for name, own in scores.items():
        if classes := [one for one, reliable in zip(own.classes, own.reliable, strict=True) if not reliable]:
            doubted.setdefault(", ".join(classes), []).append(name)
    if not doubted:
        return []
    told = "; ".join(f"{classes} ({', '.join(names)})" for classes, names in doubted.items())
    return [f"Never called positive, as validation could not show them to beat chance: {told}."]


def finish(
    folder: Folder,
    title: str,
    scored: Cohort,
    recipes: Mapping[str, "Recipe"],
    *,
    table: Table,
    notes: list[str],
    tiles: dict[str, Estimate],
    plots: dict[str, Plot],
    **results: Any,
) -> Study:
    manifest = scored.manifest
    if not manifest.has_patient_ids:
        notes.append(
            "Where patient ids are missing, a group is an image with its copies. One patient may then be on "
            "both sides, which flatters the figures."
        )
    if len(set(scored.groups)) < FEW_PATIENTS:
        notes.append(f"With {scored}, the intervals are far too narrow.")
    if skipped := manifest.skipped:
        notes.append(f"Skipped: {count(len(skipped), 'row')}. The first: {skipped[0].reason}")
    plans = {
        name: {
            key: Path(value).name if key == "weights" else value
            for key, value in one.model_dump(mode="json").items()
        }
        for name, one in recipes.items()
    }
    results = {
        **folder.record,
        "asked": folder.asked,
        "version": __version__,
        "plans": plans,
        "table": table.records(),
        "notes": notes,
        "skipped": [row._asdict() for row in skipped],
        **results,
    }
    study = Study(folder.path, f"{title} on {manifest.name}", table, notes, results, tiles, plots)
    write_study(study)
    return study
