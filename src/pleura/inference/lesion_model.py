"""A model that outlines a lesion, measures it, and classes it by its place in a graph of training lesions."""

from dataclasses import replace

import cv2
import numpy as np

from pleura.classes import is_negative
from pleura.imaging.canvas import Canvas, Rect
from pleura.imaging.image import Image, Volume
from pleura.imaging.reader import Source, read_image
from pleura.inference.guard import Pose
from pleura.inference.heatmaps import HeatMap
from pleura.inference.lesion_scorer import Assessment, LesionScorer, outlines_of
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

    def segment(self, image: Source) -> Lesion:
        """The mask in the image's own pixels, with the reason if it is empty. The guard is not asked."""
        return self._scorer.segment(read_image(image))

    def assess(self, image: Source) -> Assessment:
        """The lesion and its logits before calibration. The guard is not asked."""
        return self._scorer.assess(read_image(image))

    def examine_image(self, path: str, image: Image, boxes: Boxes | None, force: bool) -> Result:
        result = super().examine_image(path, image, boxes, force)
        if not force and self._is_no_crop(image):
            reason = f"This is a whole slice; {TAKES_CROPS}"
            return Result(path, "refused", self.name, image.width, image.height, reason=reason)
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
        logits, lesion, similar = self._scorer.assess(_put_right(image, pose))
        lesion = lesion._replace(mask=np.rot90(lesion.mask, pose.turns))
        lit, blank = _heatmap(lesion.mask), _heatmap(np.zeros_like(lesion.mask))
        heatmaps = [blank if is_negative(name) else lit for name in self.classes]
        return Reading(logits, heatmaps, similar, outlines_of(lesion), self._note(image, lesion))

    def _is_no_crop(self, image: Image) -> bool:
        field = max(np.multiply(self._framing.spacing(image), image.pixels.shape))
        return (
            self._framing.layout == "crop" and field > 2 * self._framing.crop_mm and shows_whole_chest(image)
        )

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
