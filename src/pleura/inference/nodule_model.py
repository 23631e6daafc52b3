"""A model that searches a whole CT scan for lung nodules. See docs/ct-nodule.md."""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from pleura.engine import FULL_PRECISION, Engine
from pleura.imaging.canvas import Rect
from pleura.imaging.image import Image, Volume
from pleura.inference.heatmaps import HeatMap
from pleura.inference.lesion_scorer import LesionScorer
from pleura.inference.model import Boxes, Model
from pleura.inference.model_file import ModelFile
from pleura.inference.results import Finding, Result
from pleura.inference.scan.candidates import Candidate, find_candidates
from pleura.inference.scan.grid import Grid, Mask
from pleura.inference.scan.lesions import Measured, measure
from pleura.inference.scan.lungs import STEP_MM, find_lungs
from pleura.inference.scan.ranking import Scored, rank, whole_of

LESION_NETWORK = "lesion-network.onnx"  # the other parts are the lesion model's own
MOST_NODULES, SPARE_CANDIDATES = 20, 5
LARGEST_SCAN_MM = (2500, 1000, 1000)
SHORTEST_MM = 20  # in less, a nodule runs from end to end as a vessel does
SHORT_MM = 40  # the same, for the largest nodules
NARROW_MM = 150  # less than half a chest
# At 1 mm a voxel, a scanner's 512 columns exceed its 500-mm field. Resampled scans come close to that.
DOUBTFUL_WIDTH, WIDEST_FIELD = 480, 505
THICK_SLICES_MM = 3
CUT_LUNG_MM2 = 2000


class NoduleModel(Model):
    def __init__(self, file: ModelFile, *, full_precision: bool = False) -> None:
        # It has no guard network, since finding lungs is its guard, and is too small to gain from bfloat16.
        self.file, self.precision = file, FULL_PRECISION
        self._engine = Engine(file.network)
        self._scorer = LesionScorer(file.parts[LESION_NETWORK], file.parts)

    def examine_image(self, path: str, image: Image, boxes: Boxes | None, force: bool) -> Result:
        reason = (
            "This is a single image; the model searches whole CT scans. "
            "Give the folder of a DICOM series, or a NIfTI, NRRD or MetaImage volume."
        )
        return Result(path, "refused", self.name, image.width, image.height, reason=reason)

    def examine_volume(self, path: str, volume: Volume, boxes: Boxes, force: bool) -> Result:
        size, slices = (volume.width, volume.height), len(volume.hu)

        def refused(reason: str) -> Result:
            return Result(path, "refused", self.name, *size, reason=reason, slices=slices)

        if volume.modality != "ct":
            return refused("The volume is not a CT scan.")
        extent = np.multiply(volume.hu.shape, volume.spacing)
        if (extent > LARGEST_SCAN_MM).any() or (extent[1:] < 10 * STEP_MM).any():
            measures = " x ".join(f"{mm:,.4g}" for mm in extent[::-1])
            return refused(f"The volume measures {measures} mm, which no chest does: check its voxel size.")
        if (doubt := _lost_spacing(volume, WIDEST_FIELD)) and not force:
            return refused(doubt)
        grid = Grid.of(volume, STEP_MM)
        lungs = find_lungs(grid)
        if not lungs.any() and (width := extent[1:].max()) < NARROW_MM:
            return refused(
                f"The volume is {width:.3g} mm wide, too little of a chest to find the lungs in. "
                "Give the whole scan, not a crop."
            )
        if not lungs.any():
            return refused("No aerated lung was found; the model takes chest CT in Hounsfield units.")
        if extent[0] < SHORTEST_MM and not force:
            return refused(f"The scan is {extent[0]:.3g} mm long; a search in 3D needs {SHORTEST_MM} mm.")

        ranked = rank(self._engine, volume, find_candidates(volume, grid, lungs))
        listed = list(islice(self._distinct(volume, ranked), MOST_NODULES + SPARE_CANDIDATES))
        found = sum(one.box.score >= self.file.calibration.thresholds[0] for one in listed)
        nodules = listed[: min(found, MOST_NODULES)]
        shown = listed[: len(nodules) + SPARE_CANDIDATES] if boxes == "all" else nodules
        by_malignancy = sorted(nodules, key=lambda one: -one.logit)
        least = 0 if boxes == "all" else self.file.calibration.thresholds[1]
        malignant = [one for one in by_malignancy if (one.box.malignancy or 0) >= least]
        findings = [
            self._finding(0, volume, listed, shown),
            self._finding(1, volume, by_malignancy, malignant),
        ]
        return Result(
            *(path, "ok", self.name, *size, findings),
            note=" ".join(_notes(volume, lungs, found)) or None,
            slices=slices,
            outlines=[one.outline for one in shown if one.outline],
        )

    def _distinct(self, volume: Volume, ranked: list[Scored]) -> Iterator[Measured]:
        """One for each thing, however many candidates lie in it or touch it."""
        taken: list[Candidate] = []
        for scored in ranked:
            if any(map(scored.candidate.touches, taken)):
                continue
            candidate = whole_of(scored, ranked)
            if any(map(candidate.touches, taken)):
                continue
            measured = measure(self._scorer, volume, candidate)
            box, calibration = measured.box, self.file.calibration
            score, malignancy = calibration.decide([scored.logit, measured.logit]).probabilities.tolist()
            taken.append(candidate._replace(diameter_mm=max(candidate.diameter_mm, box.diameter_mm)))
            yield measured._replace(box=box._replace(score=score, malignancy=malignancy))

    def _finding(self, at: int, volume: Volume, ranked: list[Measured], shown: list[Measured]) -> Finding:
        """The class at this index, whose probability is that of the first of `ranked`."""
        name, calibration = self.classes[at], self.file.calibration
        threshold, reliable = calibration.thresholds[at], calibration.reliable[at]
        if not ranked:
            size = volume.width, volume.height
            blank = HeatMap(np.zeros((2, 2), np.float32), Rect(0, 0, *size), *size)
            return Finding(name, 0.0, threshold, False, reliable, blank, [])
        best = ranked[0]
        probability = (best.box.score, best.box.malignancy or 0)[at]
        positive, boxes = reliable and probability >= threshold, [one.box for one in shown]
        return Finding(name, probability, threshold, positive, reliable, best.heatmap, boxes, best.box.slice)


def _lost_spacing(volume: Volume, widest: int) -> str | None:
    if volume.spacing != (1, 1, 1) or volume.width <= widest:
        return None
    return (
        f"Its voxels are exactly 1 x 1 x 1 mm, which makes the scan {volume.width} mm wide. "
        "If the file has lost its voxel size, nodules are missed and their sizes are wrong."
    )


def _notes(volume: Volume, lungs: Mask, found: int) -> Iterator[str]:
    if doubt := _lost_spacing(volume, DOUBTFUL_WIDTH):
        yield doubt
    if lungs[[0, -1]].sum(axis=(1, 2)).max() * STEP_MM**2 > CUT_LUNG_MM2:
        yield "The scan covers only part of the lungs."
    if (length := len(volume.hu) * volume.spacing[0]) < SHORT_MM:
        yield f"It is only {length:.3g} mm long: a nodule that spans most of that may be taken for a vessel."
    if volume.spacing[0] > THICK_SLICES_MM:
        yield f"Slices are {volume.spacing[0]:.3g} mm apart, so small nodules may be missed."
    if found > MOST_NODULES:
        yield f"Only the best {MOST_NODULES} nodules are listed; there are more."
