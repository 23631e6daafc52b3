"""The rows that a model may be measured on."""

import numpy as np
from numpy.typing import NDArray

from pleura.datasets.cache import Films
from pleura.datasets.manifest import Manifest, Rows
from pleura.datasets.splits import PARTS
from pleura.errors import PleuraError
from pleura.inference.model_file import ModelFile
from pleura.progress import say
from pleura.wording import count


def chosen_split(manifest: Manifest, split: str | None) -> tuple[Manifest, str]:
    """The split's rows and its name. By default it is the test split if there is one, and else all."""
    parts = [part for part in PARTS if part in manifest.splits]
    split = split or ("test" if "test" in parts else "all")
    if split not in (*parts, "all"):
        raise PleuraError(f"{manifest.name} has no split {split!r}. It has: {', '.join([*parts, 'all'])}")
    return manifest if split == "all" else manifest.take(manifest.splits == split), split


def seen_rows(file: ModelFile, films: Films, groups: Rows, *, new_patients: bool) -> NDArray[np.bool_]:
    """The rows of every group that the model was fitted on. Raises if that is all of them."""
    by_pixels = np.isin(groups, groups[file.has_seen(films.digests)])
    by_id = np.isin(groups, groups[file.has_seen(films.manifest.patients)]) & (not new_patients)
    if (seen := by_pixels | by_id).all():
        raise PleuraError(
            f"{file.name} was fitted on every patient of {films.manifest.name} in this split, so none is "
            "left. If these are other people whose ids happen to be the same, add --new-patients."
        )
    if doubtful := len(set(groups[by_id & ~by_pixels])):
        say(
            f"Left out by id alone: {count(doubtful, 'patient')}. "
            "If they are other people with the same ids, add --new-patients."
        )
    return seen
