"""What `auto` trains on: mirrored images, small ones at first, and readers' boxes where there are any."""

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from pleura.classes import class_key
from pleura.datasets.cache import Films
from pleura.datasets.manifest import Manifest, Rows
from pleura.evaluation.localisation import stray_boxes
from pleura.imaging.canvas import Pixels, placement
from pleura.recipes.auto import AutoRecipe
from pleura.training.augmentation import each
from pleura.training.examples import Batch, Draw, FilmExamples


def boxed_classes(manifest: Manifest) -> list[int]:
    """Those that some row has a box of."""
    marked = {class_key(box.finding) for path in manifest.paths for box in manifest.boxes.get(path, [])}
    return [index for index, name in enumerate(manifest.classes) if class_key(name) in marked]


class GuidedExamples(FilmExamples):
    """Each image is followed by a mask for each class that has boxes."""

    recipe: AutoRecipe

    def __init__(self, films: Films, recipe: AutoRecipe) -> None:
        super().__init__(films, recipe, varied=True)
        self.grain = recipe.grain
        self.boxed = boxed_classes(films.manifest) if recipe.box_weight and not stray_boxes(films) else []

    def begin_epoch(self, number: int) -> None:
        self.size = self.recipe.size_in(number)

    def effort(self, epoch: int) -> float:
        return self.recipe.size_in(epoch) ** 2

    def read(self, rows: Rows) -> torch.Tensor:
        images = super().read(rows)[:, None]
        if not self.boxed:
            return images
        return torch.cat([images, torch.from_numpy(np.stack([self._masks(row) for row in rows]))], 1)

    def batch(self, inputs: torch.Tensor, draw: Draw) -> Batch:
        mirrors = {"never": [], "across": [-1], "any": [-1, -2]}[self.recipe.mirror]
        for axis in mirrors:
            inputs = torch.where(each(inputs, 0, 1) < 0.5, inputs.flip(axis), inputs)
        if self.recipe.mirror == "any":
            inputs = torch.where(each(inputs, 0, 1) < 0.5, inputs.mT, inputs)
        planes = self.prepare(inputs, draw)
        return (planes[:, :1], planes[:, 1:] / 255) if self.boxed else (planes,)

    def score(self, network: nn.Module, *batch: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor | None]:
        if not self.boxed:
            return super().score(network, *batch)
        images, masks = batch
        logits, maps = network.head.evidence(network.features(images))  # type: ignore[operator,union-attr]
        maps = network.trunk.align(torch.stack([maps[:, index] for index in self.boxed], 1))  # type: ignore[operator,union-attr]
        return logits, self.recipe.box_weight * box_loss(maps, masks)

    def _masks(self, row: int) -> Pixels:
        films, side = self.films, self.films.preprocessing.side
        keys = [class_key(films.manifest.classes[index]) for index in self.boxed]
        masks = np.zeros((len(keys), side, side), np.uint8)
        if boxes := films.manifest.boxes.get(films.manifest.paths[row]):
            [canvas] = films.canvases([row])
            film = masks[:, *placement(canvas.width, canvas.height * canvas.aspect, side)]
            scale = np.tile([film.shape[2] / canvas.width, film.shape[1] / canvas.height], 2)
            for finding, x, y, width, height in boxes:
                if class_key(finding) in keys:
                    left, top, right, bottom = (scale * (x, y, x + width, y + height)).clip(0).astype(int)
                    film[keys.index(class_key(finding)), top : bottom + 1, left : right + 1] = 255
        return masks


def box_loss(maps: torch.Tensor, masks: torch.Tensor) -> torch.Tensor:
    """For each image, how far its maps' softmaxes are from lying evenly on its boxes; 0 without a box."""
    covered = functional.adaptive_avg_pool2d(masks.float(), maps.shape[2:]).flatten(2)  # type: ignore[arg-type]
    wanted = covered / covered.sum(2, keepdim=True).clamp(min=1e-6)
    return functional.kl_div(maps.flatten(2).log_softmax(2), wanted, reduction="none").sum((1, 2))
