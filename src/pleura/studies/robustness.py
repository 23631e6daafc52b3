"""`pleura study noise`: test images spoiled at rising strengths, with the image chain on and off."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, Unpack

import numpy as np

from pleura.datasets.loading import Data, load_data
from pleura.engine import workers
from pleura.errors import PleuraError
from pleura.evaluation.comparison import summarise
from pleura.evaluation.scoring import shared_classes
from pleura.imaging.reader import read_image
from pleura.parallel import thread_map
from pleura.progress import track
from pleura.reports.study import Panel, Plot, Study
from pleura.reports.study_table import Cell, Table
from pleura.studies.chains import OFF, ON, chains_of, file_settings, with_chain
from pleura.studies.cohort import Cohort, Loading
from pleura.studies.contenders import Contender, ModelName, given, open_model
from pleura.studies.damage import DAMAGES, checked_strengths, damaged
from pleura.studies.figures import AUROC, figure_of, finish, headline, lead, unassessed
from pleura.studies.folder import Folder, Trial, study_folder
from pleura.studies.lineup import line_up
from pleura.studies.plans import Plan
from pleura.studies.variations import spelled

Condition = tuple[str, float]
CLEAN: Condition = ("none", 0)


def noise(
    data: Data,
    *,
    out: str | os.PathLike[str],
    model: ModelName | None = None,
    recipe: str | None = None,
    damage: Mapping[str, Iterable[float] | None] | None = None,
    settings: Mapping[str, Any] | None = None,
    as_published: bool = False,
    split: str | None = None,
    new_patients: bool = False,
    **loading: Unpack[Loading],
) -> Study:
    """Score a model file, or a recipe trained with and without the chain. `damage` has kinds' strengths."""
    if (model is None) == (recipe is None):
        raise PleuraError("Give either --model or --recipe")
    if (settings or as_published) and not recipe:
        raise PleuraError("Settings are for recipes; a model file is scored as it is")
    strengths = checked_strengths(damage)
    conditions = [(kind, strength) for kind, own in strengths.items() for strength in own]
    if model is None:
        plan = Plan.of(name := str(recipe), settings, as_published)
        about = plan.record
    else:
        file = open_model(model)
        name, about = (
            file.name,
            {"model": file.checksum, "split": split, "new_patients": new_patients},
        )
    manifest = load_data(data, **loading)
    with study_folder(out, "noise", manifest, about, map(_title, conditions)) as folder:
        if model is None:
            plan = plan.decided(folder, manifest)
            chains, own = chains_of(dict(plan.recipe()), plan.recipe().kind)
            # Its own comes first, and so gives the split that `train` would.
            recipes = {arm: plan.recipe(**chains[arm]) for arm in dict.fromkeys([own, ON, OFF])}
            arms, test, notes = line_up(folder, manifest, {}, recipes, split=split, new_patients=False)
            notes.append(
                "The recipe was trained twice on unspoiled images, with the chain on and with it off."
            )
        else:
            (chains, own), recipes = chains_of(file_settings(file), file.kind), {}
            _, test, notes = line_up(
                folder, manifest, {name: file}, {}, split=split, new_patients=new_patients
            )
            arms = {arm: given(with_chain(file, changes)) for arm, changes in chains.items()}
            notes.append(
                f"The model learned with the chain {own}, so the other column shows it on images unlike its "
                "own. A study of its recipe trains it both ways."
            )
        trials = _trials(folder, arms, test, conditions)

        summaries = {key: summarise(trial.scores, test.groups, {}) for key, trial in trials.items()}
        names = headline(trials[own, CLEAN].scores)[:2]

        def row(condition: Condition) -> dict[str, Cell]:
            scores, spoiled = {arm: trials[arm, condition].scores for arm in chains}, condition != CLEAN
            return {
                "Damage": condition[0],
                "Strength": f"{condition[1]:g}" * spoiled,
                **{
                    f"{one}, chain {arm}": figure_of(summaries[arm, condition], one)
                    for one in names
                    for arm in chains
                },
                f"Change in AUROC, chain {own}": lead(scores[own], trials[own, CLEAN].scores, test.groups)
                if spoiled
                else None,
                "The chain's lead in AUROC": lead(scores[ON], scores[OFF], test.groups),
                "Refused": None if model is None else trials[own, condition].facts["refused"],
            }

        def curves(figure: str) -> Plot:
            panels = []
            for kind, levels in strengths.items():
                steps = [CLEAN, *((kind, level) for level in levels)]
                series = {
                    f"Chain {arm}": [figure_of(summaries[arm, step], figure) for step in steps]
                    for arm in chains
                }
                panels.append(
                    Panel(DAMAGES[kind].title, ["none", *(f"{level:g}" for level in levels)], series)
                )
            return Plot(figure, "Every point is of the same patients.", panels, curves=figure)

        notes += [
            f"Chain on: {spelled(chains[ON])}. Each file's own pixels are spoiled, before any preprocessing.",
            *["Refused is the share that the input guard would not score. They are scored here."]
            * (not recipes),
            *unassessed({f"chain {arm}": trials[arm, CLEAN].scores for arm in chains}),
        ]
        worst = [CLEAN, *((kind, levels[-1]) for kind, levels in strengths.items())]
        return finish(
            *(folder, f"Noise tests of {name}", test, {f"Chain {arm}": one for arm, one in recipes.items()}),
            table=Table([row(condition) for condition in [CLEAN, *conditions]], stressed=[0]),
            notes=notes,
            tiles={f"AUROC, {_title(one)}": figure_of(summaries[own, one], AUROC) for one in worst},
            plots={figure.lower().replace(" ", "-"): curves(figure) for figure in names},
            figures={f"{_title(condition)}, chain {arm}": one for (arm, condition), one in summaries.items()},
        )


def _title(condition: Condition) -> str:
    return "unspoiled" if condition == CLEAN else "{} {:g}".format(*condition)


def _trials(
    folder: Folder, arms: dict[str, Contender], test: Cohort, conditions: list[Condition]
) -> dict[tuple[str, Condition], Trial]:
    trials: dict[tuple[str, Condition], Trial] = {}
    count = len(arms) * (1 + len(conditions))
    for arm, contender in arms.items():
        for condition in [CLEAN, *conditions]:
            title = f"Trial {len(trials) + 1} of {count}, {_title(condition)}, chain {arm}"
            if condition == CLEAN:
                trials[arm, condition] = contender.trial(folder, title, test)
            else:
                work = partial(_spoiled, contender, test, condition, trials[arm, CLEAN])
                trials[arm, condition] = folder.trial(title, [contender.key, test.key, condition], work)
    return trials


def _spoiled(contender: Contender, test: Cohort, condition: Condition, clean: Trial) -> Trial:
    model = contender.model

    def answer(row: int) -> tuple[Any, bool]:
        image = damaged(read_image(test.manifest.paths[row]), *condition, seed=test.rows[row])
        canvas = model.file.preprocessing(image)
        verdict = model.verdict(image, canvas)
        return model.reading(image, canvas, verdict.pose).logits, bool(verdict.refusal)

    answers = track(thread_map(answer, range(len(test)), workers()), "Scoring", len(test))
    logits, refused = zip(*answers, strict=True)
    decided, shared = model.file.calibration.decide(logits), list(shared_classes(model, test.manifest))
    scores = replace(
        clean.scores, probabilities=decided.probabilities[:, shared], positive=decided.positive[:, shared]
    )
    return Trial(scores, {"refused": float(np.mean(refused))})
