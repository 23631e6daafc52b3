"""`pleura evaluate`."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np

from pleura.classes import is_normal
from pleura.datasets.cache import decode
from pleura.datasets.checks.duplicates import find_duplicates
from pleura.datasets.loading import Data, load_data
from pleura.datasets.loading.table import is_named
from pleura.datasets.manifest import Manifest
from pleura.errors import PleuraError
from pleura.evaluation.scoring import Evaluation, measure, shared_classes
from pleura.evaluation.tables.measuring import measure_table
from pleura.evaluation.unseen import chosen_split, seen_rows
from pleura.inference.loading import load
from pleura.inference.model import Model
from pleura.storage import locked, new_folder

OTHER_TABLES = (".json", ".jsonl", ".parquet", ".feather", ".ods", ".npy", ".npz", ".pkl", ".txt")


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
    threshold: float | None = None,
    gallery: bool = True,
) -> Evaluation:
    """Measure a model on the patients of `data` that it was not fitted on.

    `model` may also be the file of a table of any tool's scores. Those of `threshold` or more are positive.
    `split` is "train", "val", "test" or "all"; by default the data's test split if it has one, else all.
    `new_patients` says that the ids come from another site, so that equal ids are not the same people.
    Without the `gallery` of errors, the report holds no patient's image.
    """
    scorer = model if isinstance(model, Model) else Path(model) if is_table(model) else load(model)
    if isinstance(scorer, Model):
        _check_model(scorer, threshold)
    manifest = load_data(data, rename=rename, uncertain=uncertain, blank=blank)
    with _results_folder(out) as folder:
        if isinstance(scorer, Model):
            evaluation, card = _measure_model(scorer, manifest, split, new_patients), scorer.card
        else:
            evaluation, card = measure_table(scorer, manifest, split, threshold), {}
        if folder:
            from pleura.reports.evaluation import write_evaluation

            write_evaluation(folder, evaluation, card, gallery=gallery)
    return evaluation


def is_table(model: str | os.PathLike[str]) -> bool:
    if Path(model).suffix.lower() in OTHER_TABLES and Path(model).is_file():
        raise PleuraError(f"{model} is no model, and a table of scores must be a CSV, TSV or Excel file.")
    return is_named(Path(model), ".*") and not Path(model).is_dir()


def _check_model(model: Model, threshold: float | None) -> None:
    if model.file.kind == "nodules":
        raise PleuraError(
            f"{model.name} searches whole CT scans, so labelled images cannot measure it. "
            f"`pleura models {model.name}` gives the figures of its parts."
        )
    if threshold is not None:
        raise PleuraError(f"A threshold is for a table of scores. {model.name} has its own.")


def _measure_model(model: Model, manifest: Manifest, split: str | None, new_patients: bool) -> Evaluation:
    if all(map(is_normal, manifest.classes)) and not model.file.calibration.exclusive:
        absent = np.zeros((len(manifest), len(model.classes)), np.float32)
        manifest = replace(manifest, classes=tuple(model.classes), labels=absent, exclusive=False)
    shared_classes(model, manifest)  # fail before the long work
    manifest, split = chosen_split(manifest, split)
    films = decode(manifest, model.file.preprocessing)
    groups = find_duplicates(films).groups(films.manifest.patients)
    seen = seen_rows(model.file, films, groups, new_patients=new_patients)
    left_out = {"images": int(seen.sum()), "patients": len(set(groups[seen]))}
    return measure(model, films.take(~seen), groups[~seen], split=split, left_out=left_out)


@contextmanager
def _results_folder(out: str | os.PathLike[str] | None) -> Iterator[Path | None]:
    """A whole evaluation in it is never replaced, and a broken one does not stand in the way."""
    if not out:
        yield None
        return
    from pleura.reports.evaluation import clear_unfinished

    with locked(out if Path(out).is_dir() else new_folder(out)) as folder:
        clear_unfinished(folder)
        yield new_folder(folder)
