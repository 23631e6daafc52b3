"""For each finding, how its map becomes boxes, where that was fitted on readers' boxes."""

import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field, replace
from typing import Self

import cv2
import numpy as np

from pleura.inference.heatmaps import TIGHT, HeatMap, Sizing

PART = "boxes.json"


@dataclass(frozen=True)
class BoxRule:
    blur: float = 0
    """The deviation of a Gaussian over the map, as a share of its side."""
    level: float = TIGHT / 255
    """The share of the map's range that is drawn at the tight boxes' level."""
    sizing: Sizing = field(default_factory=Sizing)

    def __post_init__(self) -> None:
        trust, across, down = self.sizing
        if not (0 <= self.blur <= 1 and 0 < self.level < 1 and 0 <= trust <= 1):
            raise ValueError(f"{self} is no rule")
        if not (0 < across < 1000 and 0 < down < 1000):
            raise ValueError(f"{self.sizing} is no size")

    def __call__(self, heatmap: HeatMap) -> HeatMap:
        values = heatmap.values
        if self.blur:
            values = np.asarray(cv2.GaussianBlur(values, (0, 0), self.blur * len(values)), np.float32)
        low, high = float(values.min()), float(values.max())
        old, new = ([low, low + share * (high - low), high] for share in (self.level, TIGHT / 255))
        return replace(heatmap, values=np.interp(values, old, new).astype(np.float32), sizing=self.sizing)


Rules = dict[str, BoxRule]


@dataclass(frozen=True)
class BoxRules:
    rules: Rules = field(default_factory=dict)
    folds: list[Rules] = field(default_factory=list)
    """Each was fitted without one fold of the patients, so that `evaluate` can measure them fairly."""
    fold_of: dict[str, int] = field(default_factory=dict)
    """By the fingerprint of a patient or an image."""

    def unfitted_on(self, fingerprints: Iterable[str]) -> Rules:
        return next(
            (self.folds[self.fold_of[one]] for one in fingerprints if one in self.fold_of), self.rules
        )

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
        places = range(len(folds))
        return cls(rules, folds, {key: places.index(fold) for key, fold in dict(stored["fold_of"]).items()})


def ruled(heatmap: HeatMap, rules: Rules, finding: str) -> HeatMap:
    return rules[finding](heatmap) if finding in rules else heatmap
