"""`pleura evaluate`."""

import os
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from pleura.classes import is_normal
from pleura.datasets.cache import decode
from pleura.datasets.checks.duplicates import find_duplicates
from pleura.datasets.loading import Data, load_data
from pleura.datasets.splits import PARTS
from pleura.errors import PleuraError
from pleura.evaluation.scoring import Evaluation, measure, shared_classes
from pleura.inference.loading import load
from pleura.inference.model import Model
from pleura.progress import say
from pleura.storage import new_folder
from pleura.wording import count


def evaluate(
    model: Model | str | os.PathLike[str],
    data: Data,
    *,
    out: str | os.PathLike[str] | None = None,
    split: str | None = None,
    new_patients: bool = False,
    rename: Mapping[str, str] | None = None,
    uncertain: str = "mask",
    blank: str | None = None,
) -> Evaluation:
    """Measure a model on the patients of `data` that it was not fitted on.

    `split` is "train", "val", "test" or "all"; by default the data's test split if it has one, else all.
    `new_patients` says that the ids come from another site, so that equal ids are not the same people.
    """
    model = model if isinstance(model, Model) else load(model)
    if model.file.kind == "nodules":
        raise PleuraError(
            f"{model.name} searches whole CT scans, so labelled images cannot measure it. "
            f"`pleura models {model.name}` gives the figures of its parts."
        )
    manifest = load_data(data, rename=rename, uncertain=uncertain, blank=blank)
    if all(map(is_normal, manifest.classes)) and not model.file.calibration.exclusive:
        absent = np.zeros((len(manifest), len(model.classes)), np.float32)
        manifest = replace(manifest, classes=tuple(model.classes), labels=absent, exclusive=False)
    shared_classes(model, manifest)  # fail before the long work
    parts = [part for part in PARTS if part in manifest.splits]
    split = split or ("test" if "test" in parts else "all")
    if split not in (*parts, "all"):
        raise PleuraError(f"{manifest.name} has no split {split!r}. It has: {', '.join([*parts, 'all'])}")
    folder = new_folder(out) if out else None

    chosen = manifest if split == "all" else manifest.take(manifest.splits == split)
    films = decode(chosen, model.file.preprocessing)
    groups = find_duplicates(films).groups(films.manifest.patients)
    by_pixels = np.isin(groups, groups[model.file.has_seen(films.digests)])
    by_id = np.isin(groups, groups[model.file.has_seen(films.manifest.patients)]) & (not new_patients)
    seen = by_pixels | by_id
    if seen.all():
        raise PleuraError(
            f"{model.name} was fitted on every patient of {manifest.name} ({split}), so none is left. "
            "If these are other people whose ids happen to be the same, add --new-patients."
        )
    if doubtful := len(set(groups[by_id & ~by_pixels])):
        say(
            f"Left out by id alone: {count(doubtful, 'patient')}. "
            "If they are other people with the same ids, add --new-patients."
        )
    left_out = {"images": int(seen.sum()), "patients": len(set(groups[seen]))}
    evaluation = measure(model, films.take(~seen), groups[~seen], split=split, left_out=left_out)
    if folder:
        from pleura.reports.evaluation import write_evaluation

        write_evaluation(folder, evaluation, model.card)
    return evaluation
