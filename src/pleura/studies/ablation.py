"""`pleura study ablate`: settings varied one after another or as a grid, and chosen on validation data."""

import math
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from itertools import product
from typing import TYPE_CHECKING, Any, NamedTuple, Unpack

from pleura.datasets.loading import Data, load_data
from pleura.errors import PleuraError
from pleura.evaluation.comparison import summarise
from pleura.progress import say
from pleura.reports.study import Panel, Plot, Study
from pleura.reports.study_table import Cell, Table
from pleura.studies.cohort import Cohort, Loading, digest
from pleura.studies.contenders import Parts, recipe_key, trained
from pleura.studies.figures import (
    AUROC,
    FIGURES,
    Summary,
    cells,
    figure_of,
    finish,
    headline,
    lead,
    unassessed,
)
from pleura.studies.folder import Folder, Trial, study_folder
from pleura.studies.plans import Plan
from pleura.studies.variations import Changes, checked_values, spelled

if TYPE_CHECKING:
    from pleura.recipes.settings import Recipe

CRITERIA = {key: name for name, (_, key) in FIGURES.items() if key not in ("accuracy", "calibration_error")}
MOST_TRIALS = 1000
TESTED = ".test.npz"


class Outcome(NamedTuple):
    changes: Changes
    trial: Trial | None
    summary: Summary
    """Of validation. Empty where it failed."""
    failure: str = ""


@dataclass
class _Bench:
    """Tries changes to a plan, each only once."""

    folder: Folder
    plan: Plan
    parts: Parts
    most: int
    tried: dict[str, Outcome] = field(default_factory=dict)
    number: int = 0

    def __call__(self, changes: Changes) -> Outcome:
        self.number += 1
        title = f"Trial {self.number} of {self.most}, {spelled(changes)}"
        try:
            recipe = self.plan.recipe(**changes)
            if (key := digest(recipe_key(recipe))) not in self.tried:
                trial = trained(recipe, self.parts, self.folder).trial(
                    self.folder, title, self.parts.validation
                )
                self.tried[key] = Outcome(
                    changes, trial, summarise(trial.scores, self.parts.validation.groups, {})
                )
        except PleuraError as error:  # a rate too high to learn with is a finding, not the study's end
            say(f"{title}, failed: {error}")
            return Outcome(changes, None, {}, str(error))
        return self.tried[key]._replace(changes=changes)


def ablate(
    data: Data,
    *,
    out: str | os.PathLike[str],
    vary: Mapping[str, Iterable[Any]] | None = None,
    grid: bool = False,
    by: str = "auroc",
    recipe: str = "auto",
    settings: Mapping[str, Any] | None = None,
    as_published: bool = False,
    **loading: Unpack[Loading],
) -> Study:
    """Try each setting's values in turn and keep the best, or with `grid` try every combination.

    The figure `by`, on the validation split, chooses. Only the winner meets the test split.
    """
    if by not in CRITERIA:
        raise PleuraError(f"A study cannot choose by {by!r}. It can by: {', '.join(CRITERIA)}")
    plan = Plan.of(recipe, settings, as_published)
    values = checked_values(plan, vary)
    most = (math.prod if grid else sum)(map(len, values.values()))
    if most > MOST_TRIALS:
        raise PleuraError(f"That makes {most:,} trials; a study takes at most {MOST_TRIALS:,}")
    manifest = load_data(data, **loading)
    if by == "balanced_accuracy" and not manifest.exclusive:
        raise PleuraError("balanced_accuracy needs data with one class an image")
    asked = (spelled({key: value}) for key, own in values.items() for value in own)
    with study_folder(
        out, "ablate", manifest, plan.record | {"grid": grid, "criterion": by}, asked
    ) as folder:
        plan = plan.decided(folder, manifest)
        parts = Parts.of(Cohort.of(manifest, plan.recipe().preprocessing), plan.recipe())
        bench = _Bench(folder, plan, parts, most)
        stages: dict[tuple[str, ...], tuple[list[Outcome], Outcome]] = {}
        best: Outcome | None = None
        for keys in [tuple(values)] if grid else [(key,) for key in values]:
            kept = best.changes if best else {}
            held = {key: getattr(plan.recipe(**kept), key) for key in keys}
            options = [dict(zip(keys, own, strict=True)) for own in product(*(values[key] for key in keys))]
            outcomes = [bench(kept | option) for option in options]
            if best and held not in options:  # what leads so far must be beaten
                outcomes.append(best._replace(changes=kept | held))
            best = _best(outcomes, CRITERIA[by], kept | held)
            stages[keys] = outcomes, best
        assert best
        return _finish(bench, stages, best, CRITERIA[by], recipe)


def _best(outcomes: list[Outcome], figure: str, held: Changes) -> Outcome:
    """A tie changes nothing."""
    if not (done := [outcome for outcome in outcomes if outcome.trial]):
        raise PleuraError(
            f"Every trial failed. The first, {spelled(outcomes[0].changes)}: {outcomes[0].failure}"
        )
    return max(done, key=lambda one: (figure_of(one.summary, figure).value or 0, one.changes == held))


def _finish(
    bench: _Bench,
    stages: dict[tuple[str, ...], tuple[list[Outcome], Outcome]],
    winner: Outcome,
    figure: str,
    name: str,
) -> Study:
    folder, parts = bench.folder, bench.parts
    recipe: Recipe = bench.plan.recipe(**winner.changes)
    test = trained(recipe, parts, folder).trial(folder, "The winner on the test split", parts.test, TESTED)
    tested = summarise(test.scores, parts.test.groups, {})
    names = list(dict.fromkeys([figure, *headline(test.scores)[:2]]))

    rows: list[dict[str, Cell]] = []
    panels = []
    for keys, (outcomes, best) in stages.items():
        labels = [
            ", ".join(spelled({key: one.changes[key]}).partition("=")[2] for key in keys) for one in outcomes
        ]
        for label, one in zip(labels, outcomes, strict=True):
            row: dict[str, Cell] = {"Setting": ", ".join(keys), "Value": label, "Split": "val"}
            if one.trial and best.trial:
                gap = (
                    None
                    if one is best
                    else lead(one.trial.scores, best.trial.scores, parts.validation.groups)
                )
                row |= cells(one.summary, names) | {"AUROC less the kept one's": gap}
                row |= {"Seconds an epoch": one.trial.facts["seconds_an_epoch"]}
            rows.append(
                row | {"Finding": "kept" if one is best else one.failure and f"failed: {one.failure}"}
            )
        points = [figure_of(one.summary, figure) for one in outcomes]
        panels.append(Panel(", ".join(keys), labels, {figure: points}, figure_of(best.summary, figure).value))
    rows.append({"Setting": "The winner", "Split": "test", **cells(tested, names)})

    notes = [
        f"The winner: {spelled(winner.changes)}.",
        f"Each choice went by {figure if figure == AUROC else figure.lower()} on the validation split, "
        f"{parts.validation}. The best of several flatters itself there, so report the test split's figure, "
        f"of {parts.test}, which only the winner met.",
        "Where the interval of a gap holds 0, the data cannot tell that value from the one kept.",
        *unassessed({"the winner": test.scores}),
    ]
    if (winners := len(list(folder.file("", "").parent.glob(f"*{TESTED}")))) > 1:
        notes.append(
            f"As this study grew, {winners} winners met the test split. Do not choose among them by it."
        )
    return finish(
        *(folder, f"Ablation of {name}", parts.test, {"The winner": recipe}),
        table=Table(
            rows, stressed=[at for at, row in enumerate(rows) if row.get("Finding", "kept") == "kept"]
        ),
        notes=notes,
        tiles={
            f"The winner's {one if one == AUROC else one.lower()}, {split}": figure_of(summary, one)
            for one in names[:2]
            for split, summary in {"test": tested, "validation": winner.summary}.items()
        },
        plots={"settings": Plot(f"{figure} on validation", "The dotted line is at the value kept.", panels)},
        winner=winner.changes,
        failed=[row["Finding"] for row in rows if str(row.get("Finding")).startswith("failed")],
        figures=tested,
    )
