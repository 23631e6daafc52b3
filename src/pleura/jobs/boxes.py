"""`pleura calibrate --boxes`: a model's box rules, fitted on readers' boxes."""

import os
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from pleura.datasets.cache import decode
from pleura.datasets.checks.duplicates import find_duplicates
from pleura.datasets.loading import Data, load_data
from pleura.errors import PleuraError
from pleura.evaluation.box_fitting import FEWEST_PATIENTS, with_box_rules
from pleura.evaluation.scoring import measure, shared_classes
from pleura.evaluation.unseen import seen_rows
from pleura.inference.loading import load, ready
from pleura.inference.model import Model
from pleura.inference.saving import new_file
from pleura.jobs.calibrate import Calibrated


def calibrate_boxes(
    model: Model | str | os.PathLike[str],
    data: Data,
    *,
    out: str | os.PathLike[str],
    new_patients: bool = False,
    rename: Mapping[str, str] | None = None,
) -> Calibrated:
    """Fit how each finding's map becomes boxes, and write the model to the new file `out`. Its scores stay.

    It takes the boxes of every split, but for the patients that the network was fitted on.
    The metrics are the box figures `before`, and `after`, cross-fitted by patient.
    """
    model, path = model if isinstance(model, Model) else load(model), new_file(out)
    if model.file.kind not in ("network", "graph"):
        raise PleuraError(f"{model.name} outlines its lesions, so it has no box rules.")
    manifest = load_data(data, rename=rename)
    shared_classes(model, manifest)
    boxed = manifest.take(np.array([bool(manifest.boxes.get(one)) for one in manifest.paths], bool))
    if not len(boxed):
        raise PleuraError(f"{manifest.name} has no boxes.")
    films = decode(boxed, model.file.preprocessing)
    groups = find_duplicates(films).groups(films.manifest.patients)
    unseen = ~seen_rows(model.file, films, groups, new_patients=new_patients)
    films, groups = films.take(unseen), groups[unseen]
    if not (file := with_box_rules(model, films, groups)):
        raise PleuraError(
            f"A rule needs boxes of one of the model's classes on {FEWEST_PATIENTS} patients that it was "
            f"not fitted on. {manifest.name} has too few."
        )
    before, after = (
        measure(one, films, groups, split="boxes", by=()).metrics["boxes"] for one in (model, ready(file))
    )
    card = dict(file.card)
    if "test" in card:  # its box figures were of other rules
        card["test"] = {key: value for key, value in card["test"].items() if key != "boxes"}
        if card["data"] == manifest.name and (films.manifest.splits == "test").all():
            card["test"]["boxes"] = after
    file = replace(file, name=path.stem, card=card, path=path)
    file.save(path)
    skipped = [row._asdict() for row in films.manifest.skipped]
    return Calibrated(ready(file), {"before": before, "after": after, "skipped": skipped})
