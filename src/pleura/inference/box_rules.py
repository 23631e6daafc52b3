"""For each finding, how its map becomes boxes. See docs/exchange.md."""

import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Self

import cv2
import numpy as np
from numpy.typing import NDArray

from pleura.inference.heatmaps import TIGHT, HeatMap, Sizing

PART = "boxes.json"
Grid = NDArray[np.float32]


@dataclass(frozen=True)
class BoxRule:
    blur: float = 0
    """The deviation of a Gaussian over the map, as a share of its side."""
    level: float = TIGHT / 255
    """The share of the map's range that counts as the tight boxes' level."""
    sizing: Sizing = field(default_factory=Sizing)

    def __post_init__(self) -> None:
        trust, across, down = self.sizing
        if not (0 <= self.blur <= 1 and 0 < self.level < 1 and 0 <= trust <= 1):
            raise ValueError(f"{self} is no rule")
        if not (0 < across < 1000 and 0 < down < 1000):
            raise ValueError(f"{self.sizing} is no size")

    def __call__(self, heatmap: HeatMap, focus: Grid | None = None) -> HeatMap:
        """Only its boxes change: the heat still shows all that moved the score."""
        values = heatmap.values if focus is None else heatmap.values * np.rot90(focus, heatmap.turns)
        values = smoothed(values, self.blur)
        low, high = float(values.min()), float(values.max())
        old, new = ([low, low + share * (high - low), high] for share in (self.level, TIGHT / 255))
        return replace(heatmap, boxed=np.interp(values, old, new).astype(np.float32), sizing=self.sizing)


Rules = dict[str, BoxRule]


@dataclass(frozen=True)
class BoxRules:
    rules: Rules = field(default_factory=dict)
    focus: dict[str, list[list[float]]] = field(default_factory=dict)
    """A weight for each cell of a finding's map: its excess of evidence in images with the finding."""
    folds: list[Rules] = field(default_factory=list)
    """Each was fitted without one fold of the patients, so that `evaluate` can measure them fairly."""
    fold_of: dict[str, int] = field(default_factory=dict)
    """By the fingerprint of a patient or an image."""

    @cached_property
    def grids(self) -> dict[str, Grid]:
        return {name: np.array(weights, np.float32) for name, weights in self.focus.items()}

    def apply(self, finding: str, heatmap: HeatMap, fingerprints: Iterable[str] = ()) -> HeatMap:
        """By a rule that was not fitted on the patient or image with these fingerprints."""
        rules = next(
            (self.folds[self.fold_of[one]] for one in fingerprints if one in self.fold_of), self.rules
        )
        return rules[finding](heatmap, self.grids.get(finding)) if finding in rules else heatmap

    def to_bytes(self) -> bytes:
        return json.dumps(asdict(self), sort_keys=True).encode()

    @classmethod
    def from_bytes(cls, content: bytes | None) -> Self:
        if content is None:
            return cls()
        stored = json.loads(content)
        rules, *folds = (
            {name: BoxRule(**rule | {"sizing": Sizing(*rule["sizing"])}) for name, rule in dict(own).items()}
            for own in [stored["rules"], *stored["folds"]]
        )
        fold_of = {key: range(len(folds)).index(fold) for key, fold in dict(stored["fold_of"]).items()}
        read = cls(rules, dict(stored["focus"]), folds, fold_of)
        if not all(grid.ndim == 2 and np.isfinite(grid).all() for grid in read.grids.values()):
            raise ValueError("a focus is no grid of numbers")
        return read


def smoothed(values: Grid, blur: float) -> Grid:
    return np.asarray(cv2.GaussianBlur(values, (0, 0), blur * len(values)), np.float32) if blur else values
