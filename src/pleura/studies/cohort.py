"""The images of a study, and which of them must stay together."""

import hashlib
import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self, TypedDict

import numpy as np

from pleura.datasets.cache import Films, decode
from pleura.datasets.checks.duplicates import find_duplicates
from pleura.datasets.manifest import Manifest, Rows, Strings
from pleura.datasets.splits import assign_splits
from pleura.errors import PleuraError
from pleura.parallel import thread_map
from pleura.preprocessing.chain import Preprocessing
from pleura.progress import track
from pleura.wording import count


class Loading(TypedDict, total=False):
    """How the labels are read, as in `train`."""

    rename: Mapping[str, str] | None
    uncertain: str
    blank: str | None


@dataclass(frozen=True)
class Cohort:
    manifest: Manifest
    """Its readable rows."""
    groups: Rows
    """Each row's patient, or its group of linked images."""
    rows: Rows
    """Each row's place in the study's whole data."""

    @classmethod
    def of(cls, manifest: Manifest, preprocessing: Preprocessing, chosen: Manifest | None = None) -> Self:
        """Of the whole data, or of the part of it that is chosen."""
        films = decode(manifest if chosen is None else chosen, preprocessing)
        groups = find_duplicates(films).groups(films.manifest.patients)
        places = {path: row for row, path in enumerate(manifest.paths)}
        return cls(films.manifest, groups, np.array([places[path] for path in films.manifest.paths]))

    def __len__(self) -> int:
        return len(self.groups)

    def take(self, rows: Any) -> Self:
        """The rows given by index or by mask."""
        return type(self)(self.manifest.take(rows), self.groups[rows], self.rows[rows])

    def films(self, preprocessing: Preprocessing) -> Films:
        films = decode(self.manifest, preprocessing)
        if len(films) < len(self):
            raise PleuraError(f"An image can no longer be read: {films.manifest.skipped[-1].reason}")
        return films

    def split(self, validation: float, test: float, seed: int, given: Strings | None = None) -> Strings:
        """Each row's part, as `train` gives it. `given` stands in for the data's own split."""
        manifest = self.manifest if given is None else replace(self.manifest, splits=given)
        return assign_splits(manifest, self.groups, validation=validation, test=test, seed=seed)

    @property
    def unsplit(self) -> Strings:
        return np.full(len(self), "", object)

    @property
    def key(self) -> str:
        """Which rows these are, within data of one fingerprint, wherever that data lies."""
        return digest([self.rows.tolist(), self.groups.tolist()])

    @property
    def unit(self) -> str:
        return "patient" if self.manifest.has_patient_ids else "group"

    def __str__(self) -> str:
        return f"{count(len(self), 'image')} of {count(len(set(self.groups)), self.unit)}"


def fingerprint(manifest: Manifest) -> str:
    """Of the files' bytes and all that the tables say of them, but not of where they lie.

    Preprocessed pixels would not do: a study varies the preprocessing, and lesion models read the files.
    """
    details = dict(manifest.details)
    files = [*manifest.paths, *details.pop("mask", [])]
    return digest(
        [
            list(track(thread_map(file_digest, files), "Fingerprinting", len(files))),
            [manifest.classes, manifest.exclusive, manifest.labels.tobytes().hex()],
            [list(manifest.patients), list(manifest.splits)],
            {name: list(column) for name, column in details.items()},
            [manifest.boxes.get(path) for path in manifest.paths],
        ]
    )


def file_digest(path: str) -> str:
    """Empty for what cannot be read: whatever needs the file says why."""
    with suppress(OSError):
        if Path(path).is_file():
            with Path(path).open("rb") as file:
                return hashlib.file_digest(file, "sha256").hexdigest()
    return ""


def digest(content: Any) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True, default=str).encode()).hexdigest()[:20]
