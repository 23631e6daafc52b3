"""A model that outlines a lesion, measures it, and classes it by its place in a graph of training lesions."""

from dataclasses import replace

import cv2
import numpy as np

from pleura.classes import is_negative
from pleura.imaging.canvas import Canvas, Rect
from pleura.imaging.image import Image, Volume
from pleura.imaging.reader import Source, read_image
from pleura.inference.cases import Cases
from pleura.inference.guard import Pose, Verdict
from pleura.inference.heatmaps import HeatMap
from pleura.inference.lesion_scorer import LesionScorer, outlines_of
from pleura.inference.model import Boxes, Model, Reading
from pleura.inference.model_file import ModelFile
from pleura.inference.results import Result
from pleura.radiomics.segmentation import Lesion, Mask
from pleura.radiomics.survey import shows_whole_chest

HEAT_CELLS = 24
TAKES_CROPS = "the model takes single crops, each centred on a lesion."


class LesionModel(Model):
    def __init__(self, file: ModelFile, *, full_precision: bool = False) -> None:
        super().__init__(file, full_precision=full_precision)
        self._scorer = LesionScorer(self._engine, file.parts)
        self._framing = self._scorer.framing
        self._cases = Cases(file)

    def segment(self, image: Source, *, force: bool = False) -> Lesion:
        """The mask in the image's own pixels, with the reason if it is empty.

        It is empty for an image that `predict` refuses, unless forced.
        """
        image = read_image(image)
        refusal, pose = Verdict() if force else self.verdict(image, self.file.preprocessing(image))
        if refusal:
            return Lesion(np.zeros(image.pixels.shape, bool), refusal)
        return _as_it_lay(self._scorer.segment(_put_right(image, pose)), pose)

    def verdict(self, source: Source, canvas: Canvas) -> Verdict:
        takes_crops = self._framing.layout == "crop" and not self.guard.wrong_modality(canvas.modality)
        if takes_crops and self._is_whole_slice(read_image(source)):
            return Verdict(f"This is a whole slice; {TAKES_CROPS}")
        return super().verdict(source, canvas)

    def examine_image(self, path: str, image: Image, boxes: Boxes | None, force: bool) -> Result:
        result = super().examine_image(path, image, boxes, force)
        # A normal slice's likeliest region is a vessel, and no lesion.
        normal = (
            any(is_negative(found.name) for found in result.positives) and self._framing.layout == "slice"
        )
        return replace(result, outlines=[]) if normal and boxes != "all" else result

    def examine_volume(self, path: str, volume: Volume, boxes: Boxes, force: bool) -> Result:
        if self._framing.layout == "crop":
            return Result(path, "refused", self.name, reason=f"This is a volume; {TAKES_CROPS}")
        return super().examine_volume(path, volume, boxes, force)

    def reading(self, source: Source, canvas: Canvas, pose: Pose) -> Reading:
        image = read_image(source)
        logits, lesion, links = self._scorer.assess(_put_right(image, pose))
        lesion = _as_it_lay(lesion, pose)
        lit, blank = _heatmap(lesion.mask), _heatmap(np.zeros_like(lesion.mask))
        heatmaps = [blank if is_negative(name) else lit for name in self.classes]
        return Reading(
            logits, heatmaps, self._cases.similar(links), outlines_of(lesion), self._note(image, lesion)
        )

    def _is_whole_slice(self, image: Image) -> bool:
        field = max(np.multiply(self._framing.spacing(image), image.pixels.shape))
        return field > 2 * self._framing.crop_mm and shows_whole_chest(image)

    def _note(self, image: Image, lesion: Lesion) -> str | None:
        notes = []
        if lesion.reason:
            notes.append(f"Nothing is outlined: {lesion.reason}.")
        if self._framing.knows_hu and image.hu is None:
            notes.append("The model learned from Hounsfield units, which could only be estimated here.")
        if self._framing.knows_spacing and not image.spacing:
            notes.append(
                f"The file states no pixel size; {self._framing.spacing(image)[0]:.2f} mm was assumed."
            )
        return " ".join(notes) or None


def _put_right(image: Image, pose: Pose) -> Image:
    if pose.negative:
        image = replace(image, pixels=~image.pixels, hu=None)
    return replace(
        image,
        pixels=np.ascontiguousarray(np.rot90(image.pixels, -pose.turns)),
        hu=None if image.hu is None else np.rot90(image.hu, -pose.turns),
        spacing=image.spacing[::-1] if image.spacing and pose.turns % 2 else image.spacing,
    )


def _as_it_lay(lesion: Lesion, pose: Pose) -> Lesion:
    return lesion._replace(mask=np.rot90(lesion.mask, pose.turns))


def _heatmap(mask: Mask) -> HeatMap:
    """The mask itself, on a coarse grid that covers twice its size."""
    height, width = mask.shape
    if not mask.any():
        return HeatMap(np.zeros((1, 1), np.float32), Rect(0, 0, width, height), width, height)
    x, y, across, down = cv2.boundingRect(mask.astype(np.uint8))
    room = max(across // 2, down // 2, max(mask.shape) // 32, 1)
    left, top = max(x - room, 0), max(y - room, 0)
    seen = mask[top : y + down + room, left : x + across + room].astype(np.float32)
    values = np.asarray(cv2.resize(seen, (HEAT_CELLS, HEAT_CELLS), interpolation=cv2.INTER_AREA), np.float32)
    return HeatMap(values, Rect(left, top, *seen.shape[::-1]), width, height)
