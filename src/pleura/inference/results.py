"""What a model says about one input."""

from dataclasses import dataclass, field
from typing import Any, Literal

from pleura.inference.heatmaps import Box, HeatMap


@dataclass(frozen=True)
class Finding:
    name: str
    probability: float
    threshold: float
    positive: bool
    reliable: bool
    """False where validation could not show the model to beat chance: the finding is not assessed."""
    heatmap: HeatMap = field(repr=False)
    boxes: list[Box] = field(repr=False)
    """Best first. Empty unless the finding is positive or all boxes were asked for."""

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
            **({"reason": self.reason} if self.reason else {}),
            **({"note": self.note} if self.note else {}),
            "width": self.width,
            "height": self.height,
            "model": self.model,
            "findings": [finding.to_dict() for finding in self.findings],
        }
