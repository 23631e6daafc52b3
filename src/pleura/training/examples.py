"""What the training loop draws its batches from."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from pleura.datasets.cache import Films
from pleura.datasets.manifest import Rows
from pleura.parallel import thread_map
from pleura.recipes.neural import Balance, NeuralRecipe
from pleura.training.augmentation import augment, deform, reframe, shrink
from pleura.training.hardware import fastest_layout, send, spare_bytes

KEPT_AT_ONCE = 256
Batch = tuple[torch.Tensor, ...]
"""The network's inputs, then any further tensors. Each has a row for each image."""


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

    light = False
    """So little work that a GPU's shortcuts and further processes would not repay themselves."""
    constant = False
    """`read` always gives the same for a row, so all rows may be kept on the device."""

    def __init__(self, labels: NDArray[np.float32], *, exclusive: bool) -> None:
        self.labels, self.exclusive = labels, exclusive
        self.kept: torch.Tensor | None = None

    def __len__(self) -> int:
        return len(self.labels)

    def begin_epoch(self, number: int) -> None:
        """Called on the training examples, from 1 on. A resumed run skips the epochs that are done."""

    def effort(self, epoch: int) -> float:
        """How long this epoch takes, against the others."""
        return 1

    def read(self, rows: Rows) -> torch.Tensor:
        """It runs on a thread of its own, so it must not use torch's random numbers."""
        raise NotImplementedError

    def prepare(self, inputs: torch.Tensor, draw: Draw) -> torch.Tensor:
        return inputs

    def batch(self, inputs: torch.Tensor, draw: Draw) -> Batch:
        """What `score` takes in training, from what was read."""
        return (self.prepare(inputs, draw),)

    def score(self, network: nn.Module, *batch: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor | None]:
        """The logits, and any further loss of each image, whose mean is added to the labels' loss.

        A GPU records it once an epoch, so it must not branch on a tensor's values.
        """
        return network.logits(batch[0]), None  # type: ignore[operator]

    def keep_on(self, device: torch.device) -> None:
        """Read all rows into the device's memory, if they fit there with room to spare."""
        if not self.constant or self.kept is not None or not (room := spare_bytes(device)):
            return
        [first] = self.read(np.arange(1))
        if first.nbytes * len(self) <= room:
            kept = first.new_empty((len(self), *first.shape), device=device)
            draws = Draw.once(np.arange(len(self))).split(KEPT_AT_ONCE)
            for place, (_, inputs) in zip(kept.split(KEPT_AT_ONCE), self.fetch(draws, device), strict=True):
                place.copy_(inputs)
            self.kept = kept

    def fetch(self, draws: Iterable[Draw], device: torch.device) -> Iterator[tuple[Draw, torch.Tensor]]:
        """Each is read while the one before computes."""
        if self.kept is not None:
            return ((draw, self.kept[send(draw.rows, device)]) for draw in draws)
        read = thread_map(lambda draw: (draw, self.read(draw.rows)), draws, threads=1)
        return ((draw, send(inputs, device)) for draw, inputs in read)

    def batches(self, draws: Iterable[Draw], device: torch.device) -> Iterator[torch.Tensor]:
        return (self.prepare(inputs, draw) for draw, inputs in self.fetch(draws, device))


class FilmExamples(Examples):
    """Images, deformed where they are copies, and augmented if `varied`."""

    constant = True
    grain = 4.0
    """The most noise that `affine` adds, in grey levels."""

    def __init__(self, films: Films, recipe: NeuralRecipe, *, varied: bool = False) -> None:
        super().__init__(films.manifest.labels, exclusive=films.manifest.exclusive)
        self.films, self.recipe = films, recipe
        self.size = recipe.size
        """The side of the inputs. `begin_epoch` may lower it."""
        self.augmentation = recipe.augmentation if varied else "none"
        # Where films differ in shape, their padding could tell their source, and so their class.
        shapes = np.log(films.sizes[:, 0] / films.sizes[:, 1])
        self.reframes = self.augmentation == "affine" and np.ptp(shapes) > 0.02

    def read(self, rows: Rows) -> torch.Tensor:
        return torch.from_numpy(self.films.enhanced(rows))

    def prepare(self, inputs: torch.Tensor, draw: Draw) -> torch.Tensor:
        """`inputs` is (images, side, side), or (images, planes, side, side) with masks after each image."""
        recipe, canvases = self.recipe, (inputs[:, None] if inputs.ndim == 3 else inputs).float()
        if recipe.elastic and draw.repeated.any():
            copies = send(np.flatnonzero(draw.repeated), canvases.device)
            canvases[copies] = deform(
                canvases[copies], recipe.elastic, recipe.elastic_kernel, recipe.elastic_sigma
            )
        if self.size != recipe.size:
            canvases = shrink(canvases, round(canvases.shape[-1] * self.size / recipe.size))
        if self.reframes:
            canvases = reframe(canvases, most=0.15)
        images = augment(canvases, self.augmentation, self.size, grain=self.grain)
        return images.to(memory_format=fastest_layout(images.device))
