"""A scan's nodules, numbered alike in the terminal, the tables, the report and DICOM."""

from typing import NamedTuple

import numpy as np

from pleura.inference.results import Outline, Result, SliceBox
from pleura.wording import percent

HEADINGS = ("Nodule", "Slice", "x, y, z (mm)", "Diameter", "Score", "Malignancy")


class Nodule(NamedTuple):
    number: int
    box: SliceBox
    outline: Outline | None
    positive: bool
    """False for a candidate below the threshold, which is listed when all boxes are asked for."""

    @property
    def name(self) -> str:
        return f"{'Nodule' if self.positive else 'Candidate'} {self.number}"

    @property
    def cells(self) -> tuple[str, ...]:
        """As people read it, under HEADINGS."""
        box = self.box
        place = ", ".join(str(round(mm)) for mm in box.position_mm)
        size = f"{box.diameter_mm:.1f} mm"
        return str(self.number), str(box.slice), place, size, percent(box.score), percent(box.malignancy)

    @property
    def summary(self) -> str:
        _, index, _, size, score, malignancy = self.cells
        return f"{self.name}: {size} on slice {index}, score {score}, malignancy {malignancy}"


def seeks_nodules(result: Result) -> bool:
    """Whether a volume was searched as a whole, not scored slice by slice."""
    return bool(result.slices) and "nodule" in result and result["nodule"].slice_probabilities is None


def nodules(result: Result) -> list[Nodule]:
    """Best first. Empty for other kinds of result."""
    if not seeks_nodules(result):
        return []
    finding = result["nodule"]
    boxes = [box for box in finding.boxes if isinstance(box, SliceBox)]
    return [
        Nodule(number, box, _outline_in(box, result), finding.positive and box.score >= finding.threshold)
        for number, box in enumerate(boxes, 1)
    ]


def _outline_in(box: SliceBox, result: Result) -> Outline | None:
    def off_centre(outline: Outline) -> float:
        """As a share of the box's size, so that its edge is at a half."""
        size = np.array([box.width, box.height])
        return float(np.abs((np.mean(outline.points, axis=0) + 0.5 - (box.x, box.y)) / size - 0.5).max())

    nearest = min(outlines_on(result, box.slice), key=off_centre, default=None)
    return nearest if nearest and off_centre(nearest) <= 0.5 else None


def outlines_on(result: Result, index: int | None) -> list[Outline]:
    """Those on a volume's slice, or with None, those of a single image."""
    return [outline for outline in result.outlines if outline.slice == index]
