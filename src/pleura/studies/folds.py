"""`pleura study cv`: k folds by patient."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, Unpack

import numpy as np

from pleura.datasets.loading import Data, load_data
from pleura.datasets.manifest import Rows
from pleura.errors import PleuraError
from pleura.evaluation.bootstrap import Estimate
from pleura.evaluation.comparison import summarise
from pleura.evaluation.metrics import Scores
from pleura.reports.study import Panel, Plot, Study
from pleura.reports.study_table import Cell, Table
from pleura.studies.cohort import Cohort, Loading
from pleura.studies.contenders import Parts, trained
from pleura.studies.figures import AUROC, ERROR, Summary, cells, class_panel, finish, headline, unassessed
from pleura.studies.folder import study_folder
from pleura.studies.plans import Plan

MOST_FOLDS = 100
MEAN, SPREAD, POOLED = "Mean", "SD", "Pooled"


def cv(
    data: Data,
    *,
    out: str | os.PathLike[str],
    folds: int | Iterable[int] = 5,
    recipe: str = "auto",
    settings: Mapping[str, Any] | None = None,
    as_published: bool = False,
    **loading: Unpack[Loading],
) -> Study:
    """Test every patient once, with a model that saw none of that fold. `folds` is one k or several."""
    counts = sorted(set(folds) if isinstance(folds, Iterable) else [folds])
    if not counts or not all(2 <= count <= MOST_FOLDS for count in counts):
        raise PleuraError(f"The number of folds must be from 2 to {MOST_FOLDS}")
    plan = Plan.of(recipe, settings, as_published)
    manifest = load_data(data, **loading)
    with study_folder(out, "cv", manifest, plan.record, (f"{k} folds" for k in counts)) as folder:
        own = plan.decided(folder, manifest).recipe()
        cohort = Cohort.of(manifest, own.preprocessing)
        dealt = {k: deal(cohort, k, own.seed) for k in counts}
        every = {  # all are checked before any is trained
            (k, fold + 1): Parts.of(cohort, own, np.where(dealt[k] == fold, "test", cohort.unsplit))
            for k in counts
            for fold in range(k)
        }
        scores = {
            (k, fold): trained(own, parts)
            .trial(folder, f"Trial {number} of {len(every)}, fold {fold} of {k}", parts.test)
            .scores
            for number, ((k, fold), parts) in enumerate(every.items(), 1)
        }

        names = headline(scores[counts[0], 1])
        rows: list[dict[str, Cell]] = []
        summaries: dict[str, dict[str, Summary]] = {}
        for k in counts:
            tested = {str(fold): (scores[k, fold], every[k, fold].test.groups) for fold in range(1, k + 1)}
            tested[POOLED] = _pooled(list(tested.values()))
            summaries[f"{k} folds"] = {fold: summarise(*pair, {}) for fold, pair in tested.items()}
            rows += ({"Folds": k, **row} for row in _rows(summaries[f"{k} folds"], names, cohort.unit))
        notes = [
            f"All {cohort} are dealt into folds, whatever split the data has of its own. Each fold is tested "
            f"by a model that was trained, chosen and calibrated on the other folds' {cohort.unit}s.",
            f"{SPREAD} is the standard deviation between folds. {POOLED} takes all folds as one set. "
            "Chance alone raises the calibration error of a small set, so trust the pooled one most.",
            *unassessed({f"fold {fold} of {k}": one for (k, fold), one in scores.items()}),
        ]
        pooled = {name: one[POOLED] for name, one in summaries.items()}
        tiles = {}
        for row in rows:
            if (kind := row["Fold"]) in (MEAN, SPREAD, POOLED):
                name = ERROR if kind == POOLED else AUROC
                tiles[f"{name}, {row['Folds']} folds: {kind if kind == SPREAD else str(kind).lower()}"] = (
                    _estimate(row[name])
                )
        plotted = [row for row in rows if row["Fold"] not in (MEAN, SPREAD)]
        labels = [f"{row['Fold']} of {row['Folds']}" for row in plotted]
        panels = [Panel(name, labels, {name: [_estimate(row[name]) for row in plotted]}) for name in names]
        return finish(
            *(folder, f"Cross-validation of {recipe}", cohort, {recipe: own}),
            table=Table(rows, stressed=[at for at, row in enumerate(rows) if row["Fold"] == MEAN]),
            notes=notes,
            tiles=tiles,
            plots={
                "folds": Plot("Each fold", "Means over the classes.", [*panels[:2], panels[-1]]),
                "classes": Plot(
                    "By class",
                    "Of the pooled folds.",
                    [class_panel(AUROC, "auroc", pooled), class_panel(ERROR, "calibration_error", pooled)],
                ),
            },
            figures=summaries,
        )


def deal(cohort: Cohort, k: int, seed: int) -> Rows:
    """Each row's fold. One after another is taken off as a test split, so they are stratified as that is."""
    folds = np.full(len(cohort), k - 1)
    for fold in range(k - 1):
        left, share = np.flatnonzero(folds == k - 1), 1 / (k - fold)
        rest = cohort.take(left)
        rest = replace(rest, groups=np.unique(rest.groups, return_inverse=True)[1])
        folds[left[rest.split(0, share, seed, rest.unsplit) == "test"]] = fold
        if not {fold, k - 1} <= set(folds):
            raise PleuraError(f"{cohort} cannot fill {k} folds that each hold their share of every class")
    return folds


def _pooled(folds: list[tuple[Scores, Rows]]) -> tuple[Scores, Rows]:
    every, groups = zip(*folds, strict=True)
    arrays: dict[str, Any] = {
        name: np.concatenate([getattr(scores, name) for scores in every])
        for name in ("labels", "probabilities", "positive")
    }
    reliable = np.any([scores.reliable for scores in every], axis=0).tolist()
    return replace(every[0], reliable=reliable, **arrays), np.concatenate(groups)


def _rows(summaries: dict[str, Summary], names: list[str], unit: str) -> list[dict[str, Cell]]:
    rows: list[dict[str, Cell]] = [
        {
            "Fold": fold,
            "Images": summary["images"],
            f"{unit.capitalize()}s": summary["patients"],
            **cells(summary, names),
        }
        for fold, summary in summaries.items()
    ]
    *folds, pooled = rows
    mean: dict[str, Cell] = {"Fold": MEAN}
    spread: dict[str, Cell] = {"Fold": SPREAD}
    for name in names:
        values = [value for row in folds if (value := _estimate(row[name]).value) is not None]
        if len(values) > 1:
            mean[name], spread[name] = float(np.mean(values)), float(np.std(values, ddof=1))
        else:
            mean[name] = spread[name] = None
    return [*folds, mean, spread, pooled]


def _estimate(cell: Any) -> Estimate:
    return cell if isinstance(cell, Estimate) else Estimate(cell, None, None)
