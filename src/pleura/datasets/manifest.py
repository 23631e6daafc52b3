"""A labelled data set, whatever layout it came in."""

import math
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

Strings = NDArray[np.object_]
Rows = NDArray[np.intp]


class TrueBox(NamedTuple):
    """Where a reader marked a finding, in the file's own pixels."""

    finding: str
    x: float
    y: float
    width: float
    height: float


class Skipped(NamedTuple):
    """A row that cannot be used, and why."""

    path: str
    reason: str


def evenly(count: int, most: int) -> Rows:
    """At most so many of `count` rows, at even steps."""
    return np.arange(0, count, math.ceil(count / most) or 1)


@dataclass(frozen=True)
class Manifest:
    """One row an image. Every array has a row's entry at the same index."""

    name: str
    """The data set's file or folder name, for titles. Never a whole path."""
    classes: tuple[str, ...]
    exclusive: bool
    """Each image has exactly one class; otherwise any number, or none."""
    paths: Strings
    """Absolute."""
    labels: NDArray[np.float32]
    """(images, classes) of 1, 0, or NaN for a label that loss and metrics leave out."""
    patients: Strings
    """Empty where unknown. Ids from public layouts carry their source, as in `nih-5`."""
    splits: Strings
    """The data's own split: "train", "val", "test", or empty."""
    details: dict[str, Strings] = field(default_factory=dict)
    """Those of source, modality, view, sex, age and mask that the data gives; empty where a row does not."""
    boxes: dict[str, list[TrueBox]] = field(default_factory=dict)
    """By path."""
    skipped: tuple[Skipped, ...] = ()
    credit: str = ""
    """Who made and labelled a public data set, for the model card."""

    def __len__(self) -> int:
        return len(self.paths)

    @property
    def has_patient_ids(self) -> bool:
        """For every row."""
        return bool((self.patients != "").all())

    @property
    def has_contrast(self) -> bool:
        """Some class has both positive and negative images."""
        return bool(((self.labels == 1).any(axis=0) & (self.labels == 0).any(axis=0)).any())

    def label_texts(self) -> list[str]:
        """Each row's classes, as a label table has them."""
        names = np.array(self.classes)
        return ["|".join(names[row == 1]) for row in self.labels]

    def take(self, rows: NDArray[Any]) -> Self:
        """The rows given by index or by mask."""
        return replace(
            self,
            paths=self.paths[rows],
            labels=self.labels[rows],
            patients=self.patients[rows],
            splits=self.splits[rows],
            details={name: column[rows] for name, column in self.details.items()},
        )
