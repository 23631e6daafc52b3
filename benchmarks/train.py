"""One epoch on the CPU beside a plain PyTorch loop, reading the same files from scratch.

python benchmarks/train.py DATA
"""

import argparse
import os
import tempfile
import time

import numpy as np
import PIL.Image
import timm
import torch
from torchvision import transforms

from pleura.datasets.cache import decode
from pleura.datasets.loading import load_data
from pleura.recipes import find_recipe
from pleura.training.examples import FilmExamples
from pleura.training.loop import Trainer
from pleura.training.neural import new_network

RECIPE = find_recipe("znet").configured({"pretrained": False})


class Files(torch.utils.data.Dataset):
    def __init__(self, manifest):
        self.manifest = manifest
        steps = [
            transforms.Resize((224, 224)),
            transforms.RandomAffine(10, (0.05, 0.05)),
            transforms.ToTensor(),
        ]
        self.transform = transforms.Compose(steps)

    def __len__(self):
        return len(self.manifest)

    def __getitem__(self, row):
        return self.transform(PIL.Image.open(self.manifest.paths[row]).convert("RGB")), self.manifest.labels[
            row
        ]


def plain_epoch(manifest):
    network = timm.create_model("densenet121", num_classes=len(manifest.classes))
    optimizer = torch.optim.Adam(network.parameters(), 1e-4)
    for images, labels in torch.utils.data.DataLoader(
        Files(manifest), RECIPE.batch_size, shuffle=True, num_workers=2
    ):
        loss = torch.nn.functional.binary_cross_entropy_with_logits(network(images), labels.nan_to_num())
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()


def pleura_epoch(manifest):
    films = decode(manifest, RECIPE.preprocessing)
    examples = FilmExamples(films, RECIPE, varied=True)
    Trainer(new_network(RECIPE, films), RECIPE, examples, torch.device("cpu")).train_epoch(1)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data")
    parser.add_argument("--batches", type=int, default=40)
    options = parser.parse_args()
    manifest = load_data(options.data).take(np.arange(options.batches * RECIPE.batch_size))
    rates = []
    with tempfile.TemporaryDirectory() as os.environ["PLEURA_CACHE"]:
        for epoch in (pleura_epoch, plain_epoch):
            start = time.perf_counter()
            epoch(manifest)
            rates.append(len(manifest) / (time.perf_counter() - start))
    print(
        f"Images a second: Pleura {rates[0]:.1f}, plain loop {rates[1]:.1f}, ratio {rates[0] / rates[1]:.1f}"
    )
