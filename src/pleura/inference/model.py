"""A model ready to predict."""

import os
import threading
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass, field
from typing import Any, Literal, cast

import numpy as np
from numpy.typing import NDArray

from pleura.engine import CPU, FULL_PRECISION, Engine, chosen_device, reduced_precisions, workers
from pleura.errors import PleuraError
from pleura.imaging.canvas import Canvas
from pleura.imaging.discovery import find_inputs
from pleura.imaging.image import Image, Series, UnreadableError, Volume
from pleura.imaging.reader import Source, read
from pleura.inference.box_rules import PART, BoxRules
from pleura.inference.guard import Guard, Pose, Verdict
from pleura.inference.heatmaps import HeatMap
from pleura.inference.model_file import ModelFile
from pleura.inference.results import Finding, Outline, Result, SimilarCase
from pleura.parallel import thread_map

Boxes = Literal["positive", "all"]
Inputs = Source | Iterable[Source]

_ONE_VOLUME = threading.RLock()  # a volume takes every core, and much memory


@dataclass(frozen=True)
class Reading:
    """What a model makes of one image, before calibration. It lies as the file does."""

    logits: NDArray[np.floating[Any]]
    heatmaps: list[HeatMap]
    similar: list[SimilarCase] = field(default_factory=list)
    outlines: list[Outline] = field(default_factory=list)
    note: str | None = None


class Model:
    """Scores images. One model can serve many threads."""

    device = CPU
    """Where its network runs: "cpu" or "cuda:N"."""
    box_rules = BoxRules()

    def __init__(self, file: ModelFile, *, full_precision: bool = False) -> None:
        self.file, self.device = file, chosen_device()
        allowed = [] if full_precision or self.device != CPU else file.precisions
        self.precision = next((name for name in reduced_precisions() if name in allowed), FULL_PRECISION)
        self._engine = Engine(file.network, self.precision, self.device)
        self.guard = Guard(file.guard, file.guard_rules)
        self.box_rules = BoxRules.from_bytes(file.parts.get(PART))

    @property
    def name(self) -> str:
        return self.file.name

    @property
    def classes(self) -> list[str]:
        return self.file.classes

    @property
    def not_assessed(self) -> list[str]:
        """The classes on which validation could not show the model to beat chance."""
        return self.file.calibration.not_assessed(self.classes)

    @property
    def card(self) -> dict[str, Any]:
        return self.file.card

    def predict(self, inputs: Inputs, *, boxes: Boxes = "positive", force: bool = False) -> list[Result]:
        """One result for each file, array or image, in order. Folders are searched.

        A bad input gives a result whose status says so. `force` scores what the guard would refuse or turn.
        """
        return list(self.stream(inputs, boxes=boxes, force=force))

    def stream(self, inputs: Inputs, *, boxes: Boxes = "positive", force: bool = False) -> Iterator[Result]:
        """Like `predict`, but yields each result as it comes."""
        return thread_map(lambda one: self.examine(one, boxes, force)[0], expand(inputs), workers())

    def for_volumes(self) -> "Model":
        """The model that answers for volumes."""
        return self

    def answerer_of(self, result: Result) -> "Model":
        """This model, or the one that it passed a volume on to."""
        return self if result.model == self.name else self.for_volumes()

    def examine(
        self, source: Source, boxes: Boxes, force: bool, *, to_show: bool = False
    ) -> tuple[Result, Image | Volume | None]:
        """The result for one input, and its image or volume if that was read.

        A model that takes no CT refuses a series unread, unless it is needed `to_show`.
        """
        if boxes not in ("positive", "all"):
            raise PleuraError(f'boxes is "positive" or "all", not {boxes!r}')
        path = _label(source)
        if (
            isinstance(source, Series)
            and not to_show
            and (refused := self.for_volumes()._no_volume(path, "ct"))
        ):
            return refused, None
        with _ONE_VOLUME if isinstance(source, Series) else nullcontext():
            try:
                image = read(source)
            except UnreadableError as error:
                return Result(path, "error", self.name, reason=str(error)), None
            if isinstance(image, Image):
                return self.examine_image(path, image, boxes, force), image
            with _ONE_VOLUME:
                return self.for_volumes().examine_volume(path, image, boxes, force), image

    def examine_image(self, path: str, image: Image, boxes: Boxes | None, force: bool) -> Result:
        canvas = self.file.preprocessing(image)
        verdict = self.verdict(image, canvas)
        if verdict.refusal and not force:
            return Result(path, "refused", self.name, image.width, image.height, reason=verdict.refusal)
        reading = self.reading(image, canvas, Pose() if force else verdict.pose)
        return Result(
            *(path, "ok", self.name, image.width, image.height, self.findings(reading, boxes)),
            note=" ".join(filter(None, [_note(verdict, force), reading.note])) or None,
            outlines=reading.outlines,
            similar=reading.similar,
        )

    def examine_volume(self, path: str, volume: Volume, boxes: Boxes, force: bool) -> Result:
        from pleura.inference.slices import examine_slices

        return self._no_volume(path, volume.modality) or examine_slices(self, path, volume, boxes, force)

    def _no_volume(self, path: str, modality: str) -> Result | None:
        refusal = Guard(b"", self.file.guard_rules).wrong_modality(modality)  # not every kind has a guard
        return Result(path, "refused", self.name, reason=f"This is a volume. {refusal}") if refusal else None

    def verdict(self, source: Source, canvas: Canvas) -> Verdict:
        """Whether the image is one for this model, and how it lies."""
        return self.guard.check(canvas)

    def reading(self, source: Source, canvas: Canvas, pose: Pose) -> Reading:
        """Score an image that lies in the given pose. `source` is for kinds that need more than a canvas."""
        preprocessing = self.file.preprocessing
        pixels = preprocessing.network_input(preprocessing.enhance(pose.undo(canvas)))
        [logits], [maps], *further = self._engine(pixels[None, None])
        maps = np.ascontiguousarray(np.rot90(maps, pose.turns, axes=(1, 2)))
        view = preprocessing.field_of_view(canvas.width, canvas.height, canvas.aspect)
        heatmaps = [HeatMap(values, view, canvas.width, canvas.height, pose.turns) for values in maps]
        return Reading(logits, heatmaps, self._similar(further))

    def _similar(self, outputs: list[NDArray[Any]]) -> list[SimilarCase]:
        return []

    def findings(self, reading: Reading, boxes: Boxes | None) -> list[Finding]:
        calibration = self.file.calibration
        decisions = (column.tolist() for column in calibration.decide(reading.logits))
        findings = []
        for name, reliable, heatmap, probability, threshold, positive in zip(
            self.classes, calibration.reliable, reading.heatmaps, *decisions, strict=True
        ):
            heatmap = self.box_rules.apply(name, heatmap)
            boxed = heatmap.boxes() if boxes == "all" or (boxes and positive) else []
            findings.append(Finding(name, probability, threshold, positive, reliable, heatmap, boxed))
        return findings


def expand(inputs: Inputs) -> Iterator[Source]:
    """Each input, with a folder's images in its place."""
    several = isinstance(inputs, Iterable) and not (
        isinstance(inputs, str | bytes) or hasattr(inputs, "__array__")
    )
    for source in cast("Iterable[Source]", inputs if several else [inputs]):
        if isinstance(source, str | os.PathLike) and os.fspath(source) and (found := find_inputs([source])):
            yield from found
        else:
            yield source  # a folder without images too: it gets an error


def _label(source: Source) -> str:
    if isinstance(source, Series):
        return str(source.path)
    return os.fspath(source) if isinstance(source, str | os.PathLike) else "<array>"


def _note(verdict: Verdict, force: bool) -> str | None:
    doubt = verdict.refusal or (verdict.pose != Pose() and f"The image is {verdict.pose}.")
    if not doubt:
        return None
    return f"{doubt} {'It was scored as it is, by force.' if force else 'It was put right before scoring.'}"
