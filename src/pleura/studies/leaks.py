"""`pleura study leakage`: one recipe under the papers' protocol, and under the leak-free one."""

import os
import shutil
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from pleura.datasets.loading import Data, load_data
from pleura.datasets.manifest import Manifest
from pleura.evaluation.comparison import summarise
from pleura.reports.study import Panel, Plot, Study
from pleura.reports.study_table import Cell, Table
from pleura.storage import cache_folder
from pleura.studies.cohort import Cohort, Loading
from pleura.studies.contenders import Parts, recipe_key, trained
from pleura.studies.figures import ERROR, cells, class_panel, figure_of, finish, headline, unassessed
from pleura.studies.folder import Folder, Trial, study_folder
from pleura.studies.plans import Plan

if TYPE_CHECKING:
    from pleura.recipes.settings import Recipe

FAIR, LEAKY = "Leak-free", "Papers' protocol"


def leakage(
    data: Data,
    *,
    out: str | os.PathLike[str],
    recipe: str = "auto",
    settings: Mapping[str, Any] | None = None,
    as_published: bool = False,
    **loading: Unpack[Loading],
) -> Study:
    """Train twice: split by patient first, and balanced with deformed copies first, then split by image."""
    plan = Plan.of(recipe, settings, as_published)
    manifest = load_data(data, **loading)
    with study_folder(out, "leakage", manifest, plan.record) as folder:
        own = plan.decided(folder, manifest).recipe()
        cohort = Cohort.of(manifest, own.preprocessing)
        parts = Parts.of(cohort, own)
        fair = trained(own, parts).trial(folder, f"Trial 1 of 2, {FAIR.lower()}", parts.test)
        leaky, originals = _leaky(folder, own, cohort)

        arms = {FAIR: (fair, parts), LEAKY: (leaky, originals)}
        names = [*headline(fair.scores)[:-1], "One-against-rest accuracy", ERROR]
        summaries = {arm: summarise(trial.scores, its.test.groups, {}) for arm, (trial, its) in arms.items()}
        rows: list[dict[str, Cell]] = [
            {
                "Protocol": arm,
                "Training images": len(its.training),
                "Test images": len(its.test),
                "Picture in training": float(np.isin(its.test.rows, its.training.rows).mean()),
                "Patient in training": float(np.isin(its.test.groups, its.training.groups).mean()),
                **cells(summaries[arm], names),
            }
            for arm, (_, its) in arms.items()
        ]
        notes = [
            f"{FAIR}: split by {cohort.unit} first, as in any training, and tested on {parts.test}.",
            f"{LEAKY}: every class is first brought to one count, with elastically deformed copies, and the "
            "images are then dealt at random. Its figures show the leak, not what the model can do on a new "
            "patient, so that model is not kept.",
            "Its test images also have another mix of classes, which moves every figure but the sensitivities"
            f"{' and the balanced accuracy' * fair.scores.exclusive}.",
            "Picture and patient in training are the shares of test images that have a copy, or any image of "
            "their patient, among the training images.",
            *unassessed({arm: trial.scores for arm, (trial, _) in arms.items()}),
        ]
        overall = {arm: list(cells(summary, names[:-1]).values()) for arm, summary in summaries.items()}
        classes = [
            class_panel("AUROC", "auroc", summaries),
            class_panel("Sensitivity", "sensitivity", summaries),
        ]
        return finish(
            *(folder, f"Leakage of {recipe}", parts.test, {recipe: own}),
            table=Table(rows, stressed=[0]),
            notes=notes,
            tiles={
                f"{name}, {arm.lower()}": figure_of(summaries[arm], name)
                for name in names[:2]
                for arm in arms
            },
            plots={
                "protocols": Plot(
                    "Both protocols", "One recipe, on the same data.", [Panel("", names[:-1], overall)]
                ),
                "classes": Plot("By class", "The rarer a class, the more of its images are copies.", classes),
            },
            figures=summaries,
        )


def _leaky(folder: Folder, recipe: "Recipe", cohort: Cohort) -> tuple[Trial, Parts]:
    """The trial, and its parts with each image's true original and patient."""
    from pleura.training.copies import draw_balanced, write_copies

    draw = draw_balanced(cohort.manifest, recipe)
    originals, each_alone = cohort.take(draw.rows), np.arange(len(draw.rows))

    def dealt(manifest: Manifest) -> Parts:
        return Parts.of(Cohort(manifest, each_alone, each_alone), recipe, originals.unsplit)

    def work() -> Trial:
        copies = cache_folder() / "copies" / folder.file(key, "").name  # they are patients' images
        copies.mkdir(parents=True, exist_ok=True)
        try:
            parts = dealt(write_copies(cohort.films(recipe.preprocessing), draw, recipe, copies))
            balanced = recipe.model_copy(update={"balance": "off"} if hasattr(recipe, "balance") else {})
            return trained(balanced, parts).score(parts.test)
        finally:
            shutil.rmtree(copies, ignore_errors=True)

    key = [LEAKY, recipe_key(recipe), originals.key]
    parts = Parts(*(originals.take(part.rows) for part in dealt(originals.manifest)))
    return folder.trial(f"Trial 2 of 2, {LEAKY.lower()}", key, work), parts
