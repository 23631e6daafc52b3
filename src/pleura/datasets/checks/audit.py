"""Everything that an audit measures of a data set."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np

from pleura.datasets.cache import Films
from pleura.datasets.checks.duplicates import Duplicates
from pleura.datasets.checks.oddities import Oddity
from pleura.datasets.checks.shortcuts import Shortcut
from pleura.datasets.manifest import Manifest, Rows
from pleura.datasets.splits import PARTS

Aspect = Literal["label", "split", "source", "patient"]


class Finding(NamedTuple):
    kind: str
    severity: Literal["problem", "note"]
    message: str


@dataclass(frozen=True)
class Audit:
    """What is wrong with a data set. Rows are indices into `manifest`."""

    films: Films = field(repr=False)
    duplicates: Duplicates = field(repr=False)
    oddities: list[Oddity] = field(repr=False)
    shortcuts: list[Shortcut] = field(repr=False)
    findings: list[Finding] = field(default_factory=list)
    """All of it in plain words, problems first."""

    @property
    def manifest(self) -> Manifest:
        return self.films.manifest

    @cached_property
    def patients(self) -> dict[str, Rows]:
        """The rows of each patient who has an id."""
        rows = defaultdict(list)
        for row, patient in enumerate(self.manifest.patients):
            rows[patient].append(row)
        return {patient: np.array(own) for patient, own in rows.items() if patient}

    @cached_property
    def splits(self) -> dict[str, int]:
        """The number of images in each of the data's own splits."""
        counts = Counter(self.manifest.splits)
        return {part: counts[part] for part in PARTS if counts[part]}

    @cached_property
    def classes(self) -> dict[str, dict[str, Any]]:
        """For each class: its images in all and by split, and the labels that are masked."""
        in_part = {part: self.manifest.splits == part for part in self.splits}
        return {
            name: {
                "images": int((labels == 1).sum()),
                "masked": int(np.isnan(labels).sum()),
                "splits": {part: int((labels[rows] == 1).sum()) for part, rows in in_part.items()},
            }
            for name, labels in zip(self.manifest.classes, self.manifest.labels.T, strict=True)
        }

    @cached_property
    def patients_in_two_splits(self) -> list[str]:
        return [patient for patient, rows in self.patients.items() if self.spans("split", rows)]

    def spans(self, what: Aspect, rows: Rows) -> bool:
        """Whether the rows differ in this. What is unknown differs from nothing."""
        manifest = self.manifest
        if what == "label":
            return bool(((manifest.labels[rows] == 1).any(0) & (manifest.labels[rows] == 0).any(0)).any())
        column = {"split": manifest.splits, "patient": manifest.patients, **manifest.details}.get(what)
        return column is not None and len(set(column[rows]) - {""}) > 1

    def to_dict(self) -> dict[str, Any]:
        """The content of audit.json."""
        manifest, copies, neighbours = self.manifest, self.duplicates.copies, self.duplicates.neighbours

        def paths(groups: Iterable[Rows]) -> list[list[str]]:
            return [manifest.paths[rows].tolist() for rows in groups]

        return {
            "data": manifest.name,
            "images": len(manifest),
            "patients": len(self.patients),
            "images_without_patient": int((manifest.patients == "").sum()),
            "one_label": manifest.exclusive,
            "classes": self.classes,
            "splits": self.splits,
            "sources": dict(Counter(filter(None, manifest.details.get("source", []))).most_common()),
            "findings": [finding._asdict() for finding in self.findings],
            "skipped": [row._asdict() for row in manifest.skipped],
            "odd_images": [{"path": manifest.paths[row], "reason": reason} for row, reason in self.oddities],
            "patients_in_two_splits": self.patients_in_two_splits,
            "duplicates": paths(copies),
            "duplicates_with_conflicting_labels": paths(rows for rows in copies if self.spans("label", rows)),
            "duplicates_across_splits": paths(rows for rows in copies if self.spans("split", rows)),
            "duplicates_across_sources": paths(rows for rows in copies if self.spans("source", rows)),
            "duplicates_across_patients": paths(rows for rows in copies if self.spans("patient", rows)),
            "neighbours": paths(neighbours),
            "neighbours_across_splits": paths(rows for rows in neighbours if self.spans("split", rows)),
            "shortcuts": [asdict(shortcut) for shortcut in self.shortcuts],
        }
