"""An epoch of DeepChestGNN's DCNN beside a plain float32 PyTorch loop that deforms each image with SciPy.

Both start from preprocessed images, and deform the same copies.

python benchmarks/dcnn.py DATA
"""

import argparse
import time
from itertools import pairwise

import numpy as np
import torch
from scipy import ndimage
from torch import nn

from pleura.datasets.cache import decode
from pleura.datasets.loading import load_data
from pleura.preprocessing.colours import palette
from pleura.recipes import find_recipe
from pleura.training.examples import FilmExamples, balanced
from pleura.training.loop import Trainer
from pleura.training.neural import new_network


class Deformed(torch.utils.data.Dataset):
    def __init__(self, films, recipe):
        self.pixels, self.labels = films.enhanced(range(len(films))), films.manifest.labels
        self.recipe, self.draw = recipe, balanced(self.labels, recipe.balance)

    def __len__(self):
        return len(self.draw.rows)

    def __getitem__(self, index):
        recipe, row = self.recipe, self.draw.rows[index]
        image = self.pixels[row]
        if self.draw.repeated[index]:
            signs = np.random.default_rng().integers(-1, 2, (2, *image.shape)).astype(np.float32)
            shifts = ndimage.gaussian_filter(
                signs, recipe.elastic_sigma, radius=recipe.elastic_kernel // 2, axes=(1, 2)
            )
            image = ndimage.map_coordinates(
                image, np.indices(image.shape) + recipe.elastic * shifts, order=1, mode="mirror"
            )
        return torch.from_numpy(palette(recipe.colours)[image]).permute(2, 0, 1) / 255, self.labels[row]


def plain_epoch(films, recipe):
    layers = []
    for inputs, filters in pairwise((3, 8, 16, 32, 64)):
        layers += [
            nn.Conv2d(inputs, filters, 3, padding=int(filters == 64)),
            nn.BatchNorm2d(filters),
            nn.ReLU(),
            nn.MaxPool2d(2),
        ]
    layers.append(nn.Flatten())
    for inputs, units in pairwise((10_816, 128, 100)):
        layers += [nn.Linear(inputs, units), nn.BatchNorm1d(units), nn.ReLU(), nn.Dropout(0.5)]
    network = nn.Sequential(*layers, nn.Linear(100, len(films.manifest.classes)))
    optimizer = torch.optim.Adam(network.parameters())
    loader = torch.utils.data.DataLoader(
        Deformed(films, recipe), recipe.batch_size, shuffle=True, num_workers=2, drop_last=True
    )

    def epoch():
        for images, labels in loader:
            optimizer.zero_grad()
            nn.functional.cross_entropy(network(images), labels).backward()
            optimizer.step()

    return epoch


def pleura_epoch(films, recipe):
    examples = FilmExamples(films, recipe, varied=True)
    trainer = Trainer(new_network(recipe, films), recipe, examples, torch.device("cpu"))
    return lambda: trainer.train_epoch(1)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data")
    parser.add_argument("--balance", type=int, default=192, help="images a class")
    options = parser.parse_args()
    recipe = find_recipe("deepchestgnn").configured({"balance": options.balance}, as_published=True)
    manifest = load_data(options.data)
    films = decode(manifest.take(np.arange(0, len(manifest), 10)), recipe.preprocessing)
    draw = balanced(films.manifest.labels, recipe.balance)
    rates = []
    for epoch in (pleura_epoch(films, recipe), plain_epoch(films, recipe)):
        start = time.perf_counter()
        epoch()
        rates.append(len(draw.rows) / (time.perf_counter() - start))
    print(f"{len(draw.rows):,} images, {draw.repeated.mean():.0%} of them deformed")
    print(
        f"Images a second: Pleura {rates[0]:.0f}, plain loop {rates[1]:.0f}, ratio {rates[0] / rates[1]:.1f}"
    )
