"""A data set balanced with deformed copies before it is split, as papers do. For the study of leaks."""

from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from numpy.typing import NDArray

from pleura.datasets.cache import Films
from pleura.datasets.manifest import Manifest
from pleura.evaluation.outlines import mask_of
from pleura.imaging.reader import read_image
from pleura.progress import track
from pleura.recipes import find_recipe
from pleura.recipes.settings import Recipe
from pleura.training.augmentation import deform
from pleura.training.examples import Draw, balanced

ELASTIC = ("elastic", "elastic_kernel", "elastic_sigma")


def draw_balanced(manifest: Manifest, recipe: Recipe) -> Draw:
    """So many of each class that, once split, the training part is as large as the recipe's own would be."""
    count = getattr(recipe, "balance", "off")
    torch.manual_seed(recipe.seed)
    share = 1 - recipe.validation - recipe.test
    return balanced(manifest.labels, round(count / share) if isinstance(count, int) else "mean")


def write_copies(films: Films, draw: Draw, recipe: Recipe, folder: Path) -> Manifest:
    """The drawn rows, with a file in `folder` for each that is a copy."""
    deforming = recipe if getattr(recipe, "elastic", 0) else find_recipe("deepchestgnn").configured({})
    elastic = [getattr(deforming, name) for name in ELASTIC]
    drawn = films.manifest.take(draw.rows)
    drawn.details["modality"] = films.known_modalities[draw.rows]  # a copy's file does not state it
    places = np.flatnonzero(draw.repeated)
    for place, canvas in zip(
        track(places.tolist(), "Copies", len(places)), films.canvases(draw.rows[places]), strict=True
    ):
        torch.manual_seed(recipe.seed * len(drawn) + place)
        if recipe.kind == "lesion":
            _copy_lesion(drawn, place, elastic, folder)
        else:  # at the network's scale, with its text gone
            drawn.paths[place] = _write_picture(folder / f"{place}.png", *_deformed([canvas.film], elastic))
    return drawn


def _copy_lesion(drawn: Manifest, place: int, elastic: list[Any], folder: Path) -> None:
    """It keeps its Hounsfield units and pixel size, and its mask is deformed with it."""
    import nrrd

    image, masks = read_image(drawn.paths[place]), drawn.details.get("mask")
    planes = [image.pixels if image.hu is None else image.hu]
    if masks is not None and masks[place]:
        planes.append(mask_of(drawn, place) * np.uint8(255))
    values, *mask = _deformed(planes, elastic)
    header = {}
    if image.spacing:
        header = {"space": "left-posterior-superior", "space directions": np.diag([*image.spacing[::-1], 1])}
    drawn.paths[place] = str(folder / f"{place}.nrrd")
    nrrd.write(drawn.paths[place], values[None], header, index_order="C")
    if masks is not None and mask:
        masks[place] = _write_picture(folder / f"{place}.png", (mask[0] > 127) * np.uint8(255))


def _deformed(planes: list[NDArray[Any]], elastic: list[Any]) -> list[NDArray[Any]]:
    """All by the same shifts."""
    height, width = planes[0].shape
    padding = [(0, 0), (0, max(width - height, 0)), (0, max(height - width, 0))]
    square = np.pad(np.array(planes, np.float32), padding, "edge")
    moved = deform(torch.from_numpy(square)[None], *elastic)[0, :, :height, :width].round().numpy()
    return [after.astype(before.dtype) for before, after in zip(planes, moved, strict=True)]


def _write_picture(path: Path, pixels: NDArray[Any]) -> str:
    path.write_bytes(cv2.imencode(".png", pixels)[1].tobytes())
    return str(path)
