"""A model ready to predict."""

import os
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Literal, cast

import numpy as np

from pleura.errors import PleuraError
from pleura.imaging.discovery import find_inputs
from pleura.imaging.image import Image, Series, UnreadableError
from pleura.imaging.preprocessing import Canvas
from pleura.imaging.reader import Source, read
from pleura.inference.engine import FULL_PRECISION, Engine, reduced_precisions, workers
from pleura.inference.guard import Guard, Pose, Verdict
from pleura.inference.heatmaps import HeatMap
from pleura.inference.model_file import DEFAULT_MODEL, ModelFile
from pleura.inference.results import Finding, Result
from pleura.parallel import thread_map

Boxes = Literal["positive", "all"]
Inputs = Source | Iterable[Source]


def load(model: str | os.PathLike[str] = DEFAULT_MODEL, *, full_precision: bool = False) -> "Model":
    """A bundled model by name, a model file, or the run folder that holds one."""
    return Model(ModelFile.open(model), full_precision=full_precision)


class Model:
    """Scores images. One model can serve many threads."""

    def __init__(self, file: ModelFile, *, full_precision: bool = False) -> None:
        self.file = file
        usable = [] if full_precision else [p for p in reduced_precisions() if p in file.precisions]
        self.precision = usable[0] if usable else FULL_PRECISION
        with ThreadPoolExecutor(1) as pool:  # compiling is most of the start-up, so both graphs at once
            engine = pool.submit(Engine, file.network, self.precision)
            self.guard = Guard(file.guard, file.guard_rules)
            self._engine = engine.result()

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

    def examine(self, source: Source, boxes: Boxes, force: bool) -> tuple[Result, Image | None]:
        """The result for one input, and its image where it has one."""
        if boxes not in ("positive", "all"):
            raise PleuraError(f'boxes is "positive" or "all", not {boxes!r}')
        path = _label(source)
        try:
            image = None if isinstance(source, Series) else read(source)
        except UnreadableError as error:
            return Result(path, "error", self.name, reason=str(error)), None
        if not isinstance(image, Image):
            reason = "This is a volume, such as a CT series; the model takes single images."
            return Result(path, "refused", self.name, reason=reason), None

        canvas = self.file.preprocessing(image)
        verdict = self.guard.check(canvas)
        if verdict.refusal and not force:
            return Result(
                path, "refused", self.name, image.width, image.height, reason=verdict.refusal
            ), image
        findings = self.findings(canvas, Pose() if force else verdict.pose, boxes)
        return Result(
            path, "ok", self.name, image.width, image.height, findings, note=_note(verdict, force)
        ), image

    def findings(self, canvas: Canvas, pose: Pose, boxes: Boxes | None) -> list[Finding]:
        """Score a canvas that lies in the given pose. Maps and boxes lie as the file does."""
        preprocessing, calibration = self.file.preprocessing, self.file.calibration
        [logits], [maps] = self._engine(preprocessing.network_input(pose.undo(canvas).pixels)[None, None])
        maps = np.ascontiguousarray(np.rot90(maps, pose.turns, axes=(1, 2)))
        view = preprocessing.field_of_view(canvas.width, canvas.height)
        decisions = (column.tolist() for column in calibration.decide(logits))
        findings = []
        for name, reliable, values, probability, threshold, positive in zip(
            self.classes, calibration.reliable, maps, *decisions, strict=True
        ):
            heatmap = HeatMap(values, view, canvas.width, canvas.height)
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
