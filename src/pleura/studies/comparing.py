"""`pleura study compare`: models, recipes or backbones on the same patients."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Unpack

from pleura.classes import class_key
from pleura.datasets.loading import Data, load_data
from pleura.datasets.manifest import Rows
from pleura.errors import PleuraError
from pleura.evaluation.comparison import summarise
from pleura.evaluation.metrics import Scores
from pleura.inference.model_file import ModelFile
from pleura.reports.study import Panel, Plot, Study
from pleura.reports.study_table import Cell, Table
from pleura.studies.cohort import Loading
from pleura.studies.contenders import ModelName, open_model
from pleura.studies.delong import delong
from pleura.studies.figures import AUROC, cells, class_panel, figure_of, finish, headline, lead, unassessed
from pleura.studies.folder import study_folder
from pleura.studies.lineup import line_up
from pleura.studies.plans import Plan

if TYPE_CHECKING:
    from pleura.recipes.settings import Recipe

LEAD = "Lead in AUROC"


def compare(
    data: Data,
    *,
    out: str | os.PathLike[str],
    models: Iterable[ModelName] = (),
    recipes: Iterable[str] = (),
    backbones: Iterable[str] = (),
    settings: Mapping[str, Any] | None = None,
    as_published: bool = False,
    split: str | None = None,
    new_patients: bool = False,
    **loading: Unpack[Loading],
) -> Study:
    """Score model files, and recipes trained here with each backbone. All are set against the first."""
    files, backbones = _named(map(open_model, _several(models))), _several(backbones)
    names = _several(recipes) or ["auto"] * bool(backbones)
    if len(files) + len(names) * max(len(backbones), 1) < 2:
        raise PleuraError("A comparison needs two or more of --model, --recipe and --backbone")
    if (settings or as_published) and not names:
        raise PleuraError("Settings are for recipes; a model file is scored as it is")
    variants = {  # each is planned for its own backbone, as `train` would
        " with ".join([name, *backbone.values()]): Plan.of(
            name, {**(settings or {}), **backbone}, as_published
        )
        for name in names
        for backbone in [{"backbone": one} for one in backbones] or [{}]
    }
    manifest = load_data(data, **loading)
    about = {"split": split, "new_patients": new_patients}
    shared = Plan.of(names[0], settings, as_published).record["settings"] if names else {}
    asked = [
        *(f"the model {name} ({file.checksum[:8]})" for name, file in files.items()),
        *variants,
    ]
    with study_folder(out, "compare", manifest, about | {"settings": shared}, asked) as folder:
        to_train: dict[str, Recipe] = {
            f"{title} (trained here)" if title in files else title: plan.decided(folder, manifest).recipe()
            for title, plan in variants.items()
        }
        contenders, test, notes = line_up(
            folder, manifest, files, to_train, split=split, new_patients=new_patients
        )
        trials = {
            name: contender.trial(folder, f"Trial {number} of {len(contenders)}, {name}", test)
            for number, (name, contender) in enumerate(contenders.items(), 1)
        }
        scores = _on_common_classes({name: trial.scores for name, trial in trials.items()})
        (first, reference), *others = scores.items()
        shown = headline(reference)
        summaries = {name: summarise(own, test.groups, {}) for name, own in scores.items()}
        leads = {name: lead(own, reference, test.groups) for name, own in others}
        rows: list[dict[str, Cell]] = [
            {
                "Model": name,
                AUROC: figure_of(summaries[name], AUROC),
                LEAD: leads.get(name),
                "DeLong p": None if name == first else _p(scores[name], reference, test.groups),
                **cells(summaries[name], [shown[1], shown[-1]]),
                "Seconds an epoch": trial.facts["seconds_an_epoch"],
                "Seconds to fit": trial.facts["seconds"],
            }
            for name, trial in trials.items()
        ]
        notes += [
            f"Means are over the classes that all have: {', '.join(reference.classes)}.",
            f"Each lead and p is against {first}, on the same patients. DeLong's test takes the images of a "
            "patient together.",
            *["The p values are not corrected for their number."] * (len(others) > 1),
            *["A model file's seconds are of its own training, on its own data and machine."] * bool(files),
            *_unequal(to_train),
            *unassessed(scores),
        ]
        aurocs = [figure_of(summary, AUROC) for summary in summaries.values()]
        return finish(
            *(folder, "Comparison", test, to_train),
            table=Table(rows),
            notes=notes,
            tiles={f"AUROC, {name}": auroc for name, auroc in zip(scores, aurocs, strict=True)},
            plots={
                "leads": Plot(
                    f"Lead in AUROC over {first}",
                    "Where the interval holds 0, the data cannot tell the two apart.",
                    [Panel("", list(leads), {LEAD: list(leads.values())}, reference=0)],
                ),
                "classes": Plot(
                    "By class",
                    "results.json has DeLong's p for each class.",
                    [
                        class_panel(AUROC, "auroc", summaries),
                        class_panel("Average precision", "average_precision", summaries),
                    ],
                ),
            },
            figures=summaries,
            delong={
                name: {one: _p(own, reference, test.groups, [at]) for at, one in enumerate(own.classes)}
                for name, own in others
            },
        )


def _unequal(recipes: Mapping[str, "Recipe"]) -> list[str]:
    """A note on the settings that would be taken for a difference between the networks."""
    notes = []
    for key in ("size", "epochs"):
        values = {name: getattr(recipe, key) for name, recipe in recipes.items() if hasattr(recipe, key)}
        if len(set(values.values())) > 1:
            told = "; ".join(f"{name}: {value}" for name, value in values.items())
            notes.append(f"They differ in {key} too ({told}). --set {key}=N gives all the same.")
    return notes


def _several(given: Any) -> list[Any]:
    return (
        list(dict.fromkeys(given)) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    )


def _named(files: Iterable[ModelFile]) -> dict[str, ModelFile]:
    named: dict[str, ModelFile] = {}
    for number, file in enumerate(files, 1):
        named[f"{file.name} #{number}" if file.name in named else file.name] = file
    return named


def _on_common_classes(scores: dict[str, Scores]) -> dict[str, Scores]:
    """With the first one's order and spelling."""
    columns = {
        name: {class_key(one): at for at, one in enumerate(own.classes)} for name, own in scores.items()
    }
    classes = [
        one
        for one in next(iter(scores.values())).classes
        if all(class_key(one) in own for own in columns.values())
    ]
    if not classes:
        raise PleuraError("The models have no class of the data in common")
    exclusive = all(own.exclusive for own in scores.values())

    def narrowed(own: Scores, kept: list[int]) -> Scores:
        arrays = {name: getattr(own, name)[:, kept] for name in ("labels", "probabilities", "positive")}
        return replace(
            own, classes=classes, reliable=[own.reliable[at] for at in kept], exclusive=exclusive, **arrays
        )

    return {
        name: narrowed(own, [columns[name][class_key(one)] for one in classes])
        for name, own in scores.items()
    }


def _p(own: Scores, other: Scores, groups: Rows, classes: list[int] | slice = slice(None)) -> float | None:
    return delong(
        own.labels[:, classes], own.probabilities[:, classes], other.probabilities[:, classes], groups
    )
