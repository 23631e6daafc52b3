"""A frozen trunk's features, computed once and kept beside the image cache, so that a head trains quickly."""

import hashlib
import zlib

import numpy as np
import safetensors.torch
import torch

from pleura.datasets.cache import Films, cache_file
from pleura.datasets.manifest import Rows
from pleura.datasets.store import Store
from pleura.networks.classifier import Classifier
from pleura.progress import track
from pleura.recipes.neural import NeuralRecipe
from pleura.training.examples import Draw, Examples, FilmExamples
from pleura.training.hardware import computes_bfloat16, fastest_layout, mixed_precision

BATCH = 16


class FrozenFeatures(Examples):
    """Each film has so many views: itself, then augmented ones. Each reading takes one at random."""

    def __init__(
        self, network: Classifier, films: Films, recipe: NeuralRecipe, device: torch.device, *, varied: bool
    ) -> None:
        super().__init__(films.manifest.labels, exclusive=films.manifest.exclusive)
        self._films, self._recipe, self._shape = films, recipe, network.trunk.shape
        self._views = recipe.views if varied and (recipe.augmentation != "none" or recipe.elastic) else 1
        self._epoch = 0
        network.eval()  # even if the cache has it all: the trunk must stay frozen for later stages
        self._store = Store(
            cache_file(f"{recipe.preprocessing} {computes_bfloat16(device)} {_identity(network)}")
        )
        wanted = {
            self._name(row, view): (row, view) for row in range(len(films)) for view in range(self._views)
        }
        missing = [
            name
            for names in _batches(list(wanted))
            for name, stored in zip(names, self._store.get(names), strict=True)
            if stored is None
        ]
        batches = _batches(missing)
        for names in track(batches, "Features of the frozen trunk", len(batches)):
            features = self._compute([wanted[name] for name in names], network, device)
            self._store.put(zip(names, features, strict=True))
        network.cpu()

    def begin_epoch(self, number: int) -> None:
        self._epoch = number

    def read(self, rows: Rows) -> torch.Tensor:
        random = np.random.default_rng([self._recipe.seed, self._epoch, *rows.tolist()])
        names = map(self._name, rows, random.integers(self._views, size=len(rows)).tolist())
        found = self._store.get(list(names))
        if None in found:
            raise OSError(f"The cache {self._store.file} has lost features of the frozen trunk")
        stored = bytearray().join(filter(None, found))
        channels, *grid = self._shape
        return torch.frombuffer(stored, dtype=torch.bfloat16).view(-1, *grid, channels).permute(0, 3, 1, 2)

    def prepare(self, inputs: torch.Tensor, draw: Draw) -> torch.Tensor:
        return inputs if computes_bfloat16(inputs.device) else inputs.float()

    def _name(self, row: int, view: int) -> bytes:
        recipe = self._recipe
        changes = (
            view,
            recipe.seed,
            recipe.augmentation,
            recipe.elastic,
            recipe.elastic_kernel,
            recipe.elastic_sigma,
        )
        return f"{self._films.digests[row]} {changes if view else ''}".encode()

    def _view(self, row: int, view: int) -> torch.Tensor:
        """Its name is its seed, so that a run comes out the same whatever the cache held."""
        examples = FilmExamples(self._films, self._recipe, varied=view > 0)
        draw = Draw(np.array([row]), np.array([view > 0]))
        with torch.random.fork_rng([]):
            torch.default_generator.manual_seed(zlib.crc32(self._name(row, view)))
            return examples.prepare(examples.read(draw.rows), draw)

    @torch.no_grad()
    def _compute(
        self, places: list[tuple[int, int]], network: Classifier, device: torch.device
    ) -> list[bytes]:
        network.to(device, memory_format=fastest_layout(device))  # type: ignore[call-overload]
        with mixed_precision(device):
            features = network.features(torch.cat([self._view(*place) for place in places]).to(device))
        cells = features.permute(0, 2, 3, 1).bfloat16().cpu().view(torch.int16).numpy()
        return [own.tobytes() for own in cells]


def _batches(names: list[bytes]) -> list[list[bytes]]:
    return [names[start : start + BATCH] for start in range(0, len(names), BATCH)]


def _identity(network: Classifier) -> str:
    """Of all that comes before the head."""
    state = {
        name: one.contiguous() for name, one in network.state_dict().items() if not name.startswith("head.")
    }
    return hashlib.sha256(str(network.trunk).encode() + safetensors.torch.save(state)).hexdigest()
