"""What a model says about one input."""

from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from pleura.inference.heatmaps import Box, HeatMap

MOST_SIMILAR = 5


class SliceBox(NamedTuple):
    """A box on one slice of a volume, in that slice's pixels."""

    x: int
    y: int
    width: int
    height: int
    score: float
    slice: int
    """Counted from 0 at the feet."""
    z_mm: float
    diameter_mm: float
    position_mm: tuple[float, float, float]
    """Its centre in the patient's coordinates: left, back, head."""
    malignancy: float | None = None
    """For a nodule, the probability that it is malignant."""


class Outline(NamedTuple):
    """A segmented lesion's contour."""

    points: list[tuple[int, int]]
    """(x, y) in the file's own pixels."""
    slice: int | None = None


class SimilarCase(NamedTuple):
    """A training image that a graph model linked the input to."""

    label: str
    similarity: float
    """Of their features: 1 where they are equal."""
    path: str | None = None
    """None unless the run's data is at hand."""


@dataclass(frozen=True)
class Finding:
    name: str
    probability: float
    threshold: float
    positive: bool
    reliable: bool
    """False where validation could not show the model to beat chance: the finding is not assessed."""
    heatmap: HeatMap = field(repr=False)
    boxes: list[Box] | list[SliceBox] = field(repr=False)
    """Best first. Empty unless the finding is positive or all boxes were asked for."""
    slice: int | None = None
    """In a volume, the slice that the heat map lies on."""
    slice_probabilities: list[float | None] | None = field(default=None, repr=False)
    """Where a volume was scored slice by slice: for each, or None for one that the guard refused."""

    @property
    def decision(self) -> str:
        return "positive" if self.positive else "negative" if self.reliable else "not assessed"

    def to_dict(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "probability": round(self.probability, 6),
            "threshold": round(self.threshold, 6),
            "positive": self.positive,
            "reliable": self.reliable,
            "boxes": [box._asdict() for box in self.boxes],
            **({"heatmap": self.heatmap.to_dict()} if self.boxes else {}),
            **_given(slice=self.slice, slice_probabilities=self.slice_probabilities),
        }


@dataclass(frozen=True)
class Result:
    path: str
    status: Literal["ok", "refused", "error"]
    model: str
    width: int | None = None
    height: int | None = None
    findings: list[Finding] = field(default_factory=list)
    """Every class of the model, or none unless the status is "ok"."""
    reason: str | None = None
    """Why the input was refused or could not be read."""
    note: str | None = None
    """What the input guard put right, or what it would have refused but for `force`."""
    slices: int | None = None
    """A volume's number of slices."""
    outlines: list[Outline] = field(default_factory=list, repr=False)
    similar: list[SimilarCase] = field(default_factory=list, repr=False)
    """The most similar first."""

    def __getitem__(self, name: str) -> Finding:
        if self.status != "ok":
            raise KeyError(f"{self.path} has no findings: {self.reason}")
        by_name = {finding.name: finding for finding in self.findings}
        if name not in by_name:
            raise KeyError(f"{name!r} is none of {', '.join(by_name)}")
        return by_name[name]

    def __contains__(self, name: str) -> bool:
        return any(finding.name == name for finding in self.findings)

    @property
    def positives(self) -> list[Finding]:
        """The most probable first."""
        return sorted((found for found in self.findings if found.positive), key=lambda f: -f.probability)

    def to_dict(self) -> dict[str, Any]:
        return {
            "path": self.path,
            "status": self.status,
            **_given(reason=self.reason, note=self.note),
            "width": self.width,
            "height": self.height,
            "model": self.model,
            "findings": [finding.to_dict() for finding in self.findings],
            **_given(
                slices=self.slices,
                outlines=[outline._asdict() for outline in self.outlines] or None,
                similar=[case._asdict() for case in self.similar] or None,
            ),
        }


def _given(**values: Any) -> dict[str, Any]:
    return {key: value for key, value in values.items() if value is not None}
