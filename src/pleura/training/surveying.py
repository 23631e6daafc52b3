"""Settles how a data set's images are framed and segmented, and measures every lesion."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import chain
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from pleura.classes import is_negative
from pleura.datasets.cache import Films
from pleura.datasets.manifest import Manifest, evenly
from pleura.engine import Engine
from pleura.errors import PleuraError
from pleura.evaluation.outlines import mask_of, outline_metrics
from pleura.imaging.canvas import Pixels
from pleura.imaging.image import Image, UnreadableError
from pleura.imaging.reader import read_image
from pleura.inference.guard import SCANNERS, Guard
from pleura.inference.lesion_scorer import outlines_of
from pleura.inference.model_file import DEFAULT_MODEL, ModelFile
from pleura.inference.results import Outline
from pleura.networks.segmenter import Mirrored
from pleura.parallel import thread_map
from pleura.progress import say, track
from pleura.radiomics.frames import Framing
from pleura.radiomics.survey import Surveyor, shows_whole_chest
from pleura.recipes.dgcnn import DualGraphRecipe
from pleura.training.export import export
from pleura.training.fitting import Part, Task
from pleura.training.segmenter import train_segmenter

T = TypeVar("T")

SIDES = {"crop": 72, "slice": 256}
SAMPLE = 100  # images that settle the framing
FEWEST_MASKS, FEWEST_JUDGED = 10, 10
MOST_PIXELS = 2**28  # of the frames that the segmenter learns from
TAKES_CT = "dgcnn takes axial chest CT: whole slices, or crops centred on a lesion."


class Surveyed(NamedTuple):
    features: NDArray[np.float64]
    outlines: list[list[Outline]]
    reasons: list[str | None]
    views: list[Pixels]
    """Of crops only."""


class Segmentation(NamedTuple):
    surveyor: Surveyor
    graph: bytes | None
    """The learned segmenter, if that is the one in use."""
    parts: list[Surveyed]
    """Training, validation and test."""
    figures: dict[str, dict[str, Any]]
    """For each segmenter and split, where there are masks."""


def segment_all(recipe: DualGraphRecipe, task: Task, framing: Framing) -> Segmentation:
    training = task.training.films.manifest
    surveyors = {"threshold": Surveyor(framing, recipe.filter, recipe.surroundings)}
    if graph := None if recipe.segmenter == "threshold" else _learn(recipe, task, framing):
        surveyors["learned"] = replace(surveyors["threshold"], segmenter=Engine(graph))
    held_out = {"val": task.validation, "test": task.test}
    surveyed = {name: [_survey(one, part) for part in held_out.values()] for name, one in surveyors.items()}
    figures = {
        name: {
            split: outline_metrics(part.films.manifest, own.outlines, part.groups)
            for (split, part), own in zip(held_out.items(), surveyed[name], strict=True)
        }
        for name in surveyors
        if "mask" in training.details
    }
    dice = {name: own["val"]["dice"]["value"] or 0 for name, own in figures.items()}
    if recipe.segmenter == "auto" and graph and dice["learned"] < dice["threshold"]:
        graph = None
    name = "learned" if graph else "threshold"
    scores = ", ".join(f"{own} {value:.3f}" for own, value in dice.items())
    say(f"Segmenter: {name}" + (f". Validation Dice: {scores}" if any(dice.values()) else ""))
    return Segmentation(
        surveyors[name], graph, [_survey(surveyors[name], task.training), *surveyed[name]], figures
    )


def check_is_ct(films: Films) -> None:
    """By what the files or the table say. Where they are silent, the bundled guard knows a chest X-ray."""
    kinds = films.known_modalities
    if len(others := np.flatnonzero(np.isin(kinds, list(SCANNERS.keys() - {"ct"})))):
        raise PleuraError(
            f"{films.manifest.paths[others[0]]} is {SCANNERS[kinds[others[0]]]}; {len(others):,} of the "
            f"{len(films):,} training images are not CT. {TAKES_CT}"
        )
    if len(unknown := spread(films.manifest.take(kinds != "ct"), SAMPLE)) >= FEWEST_JUDGED:
        xrays = ModelFile.open(DEFAULT_MODEL)
        guard = Guard(xrays.guard, xrays.guard_rules)
        verdicts = each_image(lambda image: guard.check(xrays.preprocessing(image)), unknown, "Looking")
        if (alike := sum(not verdict.refusal for verdict in verdicts)) > len(unknown) / 4:
            raise PleuraError(
                f"{alike} of {len(unknown)} sampled training images look like chest X-rays. {TAKES_CT} "
                "If they are CT, give the table a column `modality` that says ct."
            )


def choose_framing(recipe: DualGraphRecipe, training: Manifest) -> Framing:
    """Units and pixel sizes count only if nearly all images state them: their lack could betray a class."""

    def facts(image: Image) -> tuple[float, ...]:
        pixel = np.mean(image.spacing) if image.spacing else np.nan
        return shows_whole_chest(image), image.hu is not None, float(pixel), max(image.pixels.shape)

    whole, has_hu, pixels, sides = np.array(list(each_image(facts, spread(training, SAMPLE), "Looking"))).T
    layout = recipe.layout if recipe.layout != "auto" else "slice" if whole.mean() > 0.5 else "crop"
    knows_spacing = bool(np.isfinite(pixels).mean() > 0.95)
    usual = float(np.nanmedian(pixels)) if knows_spacing else Framing.usual_mm
    # Crops cut tightly around their lesions differ in size, and the large ones must fit.
    field = usual * float(np.quantile(sides, 0.95))
    say(
        "The images are "
        + ("whole slices" if layout == "slice" else "crops, taken as centred on their lesions")
    )
    return Framing(
        layout, recipe.size or SIDES[layout], bool(has_hu.mean() > 0.95), knows_spacing, field, usual
    )


def spread(manifest: Manifest, most: int) -> Manifest:
    return manifest.take(evenly(len(manifest), most))


def each_image(work: Callable[[Image], T], manifest: Manifest, description: str) -> Iterator[T]:
    return track(thread_map(lambda path: work(read_image(path)), manifest.paths), description, len(manifest))


def _learn(recipe: DualGraphRecipe, task: Task, framing: Framing) -> bytes | None:
    manifest = task.training.films.manifest
    masked = manifest.details.get("mask", np.full(len(manifest), "")) != ""
    if masked.sum() < FEWEST_MASKS:
        if recipe.segmenter == "learned":
            raise PleuraError(
                f"segmenter=learned needs {FEWEST_MASKS} training masks; there are {masked.sum()}"
            )
        return None
    diseases = manifest.labels[:, [not is_negative(name) for name in manifest.classes]]
    clear = (diseases == 0).all(axis=1) & (framing.layout == "slice")  # a normal slice needs no mask
    known = spread(manifest.take(masked | clear), MOST_PIXELS // framing.side**2)

    def example(row: int) -> tuple[Pixels, Pixels]:
        image = read_image(known.paths[row])
        try:
            mask = mask_of(known, row) if known.details["mask"][row] else np.zeros(image.pixels.shape)
        except UnreadableError as error:
            raise PleuraError(f"{known.paths[row]} cannot be learned from: {error}") from error
        frame = framing(image)
        return frame.pixels, np.rint(frame.from_image(mask) * 255).astype(np.uint8)

    examples = np.array(list(track(thread_map(example, range(len(known))), "Masks", len(known))))
    network = train_segmenter(
        examples, centred=framing.layout == "crop", steps=recipe.segmenter_steps, device=task.device
    )
    return export(Mirrored(network), (1, 1, framing.side, framing.side), ["likelihood"], halve=True)


def _survey(surveyor: Surveyor, part: Part) -> Surveyed:
    def survey(image: Image) -> tuple[Any, ...]:
        lesion, features, view = surveyor(image)
        return features, outlines_of(lesion), lesion.reason, [view] * (surveyor.framing.layout == "crop")

    features, outlines, reasons, views = zip(*each_image(survey, part.films.manifest, "Lesions"), strict=True)
    return Surveyed(np.array(features), list(outlines), list(reasons), list(chain(*views)))
