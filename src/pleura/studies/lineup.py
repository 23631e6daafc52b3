"""Model files and recipes side by side, and the patients that none of them saw."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from pleura.datasets.manifest import Manifest
from pleura.errors import PleuraError
from pleura.evaluation.scoring import shared_classes
from pleura.evaluation.unseen import chosen_split, seen_rows
from pleura.inference.model_file import ModelFile
from pleura.studies.cohort import Cohort
from pleura.studies.contenders import Contender, Parts, given, trained
from pleura.studies.folder import Folder

if TYPE_CHECKING:
    from pleura.recipes.settings import Recipe


class Lineup(NamedTuple):
    contenders: dict[str, Contender]
    test: Cohort
    notes: list[str]


def line_up(
    folder: Folder,
    manifest: Manifest,
    files: Mapping[str, ModelFile],
    recipes: Mapping[str, "Recipe"],
    *,
    split: str | None,
    new_patients: bool,
) -> Lineup:
    """The recipes all get the first one's split. Without any, the split is chosen as in `evaluate`."""
    contenders = {name: given(file) for name, file in files.items()}
    for contender in contenders.values():
        shared_classes(contender.model, manifest)  # fail before the long work
    if recipes:
        if split:
            raise PleuraError(
                "A recipe is trained and tested on a split of its own; --split is for model files"
            )
        first = next(iter(recipes.values()))
        parts = Parts.of(Cohort.of(manifest, first.preprocessing), first)
        contenders |= {name: trained(recipe, parts, folder) for name, recipe in recipes.items()}
        test, notes = parts.test, [f"Trained on {parts.training}."]
    else:
        chosen, split = chosen_split(manifest, split)
        test, notes = Cohort.of(manifest, next(iter(files.values())).preprocessing, chosen), []

    seen = np.zeros(len(test), bool)
    for name, file in files.items():
        seen |= seen_rows(file, test.films(file.preprocessing), test.groups, new_patients=new_patients)
        if file.card.get("unknown_patients"):
            notes.append(
                f"The patients that {name} first learned from are unknown, so none could be left out."
            )
    if seen.any():
        notes.append(f"Left out, as a model was fitted on them: {test.take(seen)}.")
    test = test.take(~seen)
    if not test.manifest.has_contrast:
        raise PleuraError(
            f"No class has both positive and negative images among those that no model saw ({test})"
        )
    return Lineup(contenders, test, [f"Tested on {test}, split {split or 'test'}.", *notes])
