"""What the training loop draws its batches from."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from pleura.datasets.cache import Films
from pleura.datasets.manifest import Rows
from pleura.parallel import thread_map
from pleura.recipes.neural import Balance, NeuralRecipe
from pleura.training.augmentation import augment, deform, reframe
from pleura.training.hardware import fastest_layout


class Draw(NamedTuple):
    """Rows of a data set, some of them more than once."""

    rows: Rows
    repeated: NDArray[np.bool_]
    """True for the further copies of a row."""

    @classmethod
    def once(cls, rows: Rows) -> "Draw":
        return cls(rows, np.zeros(len(rows), bool))

    def take(self, places: NDArray[np.intp] | NDArray[np.bool_]) -> "Draw":
        return Draw(self.rows[places], self.repeated[places])

    def split(self, size: int) -> list["Draw"]:
        return [
            self.take(places)
            for places in np.split(np.arange(len(self.rows)), range(size, len(self.rows), size))
        ]


def balanced(labels: NDArray[np.float32], count: Balance) -> Draw:
    """So many images of each class, at random. An image with several classes counts for the rarest."""
    if count == "off":
        return Draw.once(np.arange(len(labels)))
    present = labels == 1
    present = np.column_stack([present, ~present.any(axis=1)])
    rarest = np.where(present, present.sum(axis=0), np.inf).argmin(axis=1)
    members = [np.flatnonzero(rarest == index) for index in np.unique(rarest)]
    count = len(labels) // len(members) if count == "mean" else count
    rows = [np.resize(own[torch.randperm(len(own)).numpy()], count) for own in members]
    return Draw(np.concatenate(rows), np.concatenate([np.arange(count) >= len(own) for own in members]))


class Examples:
    """Labelled inputs. Those of validation are read alone; those of training are varied too."""

    def __init__(self, labels: NDArray[np.float32], *, exclusive: bool) -> None:
        self.labels, self.exclusive = labels, exclusive

    def __len__(self) -> int:
        return len(self.labels)

    def read(self, rows: Rows) -> torch.Tensor:
        """It runs on a thread of its own, so it must not use torch's random numbers."""
        raise NotImplementedError

    def prepare(self, inputs: torch.Tensor, draw: Draw) -> torch.Tensor:
        return inputs

    def batches(self, draws: Iterable[Draw], device: torch.device) -> Iterator[torch.Tensor]:
        """Each is read while the one before computes."""
        for draw, inputs in thread_map(lambda draw: (draw, self.read(draw.rows)), draws, threads=1):
            yield self.prepare(inputs.to(device), draw)


class FilmExamples(Examples):
    """Images, deformed where they are copies, and augmented if `varied`."""

    def __init__(self, films: Films, recipe: NeuralRecipe, *, varied: bool = False) -> None:
        super().__init__(films.manifest.labels, exclusive=films.manifest.exclusive)
        self.films, self.recipe = films, recipe
        self.augmentation = recipe.augmentation if varied else "none"
        # Where films differ in shape, their padding could tell their source, and so their class.
        shapes = np.log(films.sizes[:, 0] / films.sizes[:, 1])
        self.reframes = self.augmentation == "affine" and np.ptp(shapes) > 0.02

    def read(self, rows: Rows) -> torch.Tensor:
        return torch.from_numpy(self.films.enhanced(rows))

    def prepare(self, inputs: torch.Tensor, draw: Draw) -> torch.Tensor:
        recipe, canvases = self.recipe, inputs[:, None].float()
        if recipe.elastic and draw.repeated.any():
            copies = torch.from_numpy(draw.repeated)
            canvases[copies] = deform(
                canvases[copies], recipe.elastic, recipe.elastic_kernel, recipe.elastic_sigma
            )
        if self.reframes:
            canvases = reframe(canvases, most=0.15)
        images = augment(canvases, self.augmentation, recipe.size)
        return images.to(memory_format=fastest_layout(images.device))
