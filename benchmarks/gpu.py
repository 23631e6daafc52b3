"""DenseNet-121 at 224 px on a GPU, beside the usual loop: float32, batches of 32, 16 workers reading files.

python benchmarks/gpu.py DATA [--compile]

Loading and augmentation are included. Each rate is of a later epoch, so Pleura reads from its cache.
--compile adds the rates of long runs, and several minutes.
"""

import argparse
import math
import time

import numpy as np
import timm
import torch
from train import Files

from pleura.datasets.cache import decode
from pleura.datasets.loading import load_data
from pleura.recipes import find_recipe
from pleura.training.examples import FilmExamples
from pleura.training.hardware import pick_device
from pleura.training.loop import Trainer
from pleura.training.neural import new_network


def rate(epoch, images, warm_up):
    for number in range(1, warm_up + 1):
        epoch(number)
    start = time.perf_counter()
    epoch(warm_up + 1)
    return images / (time.perf_counter() - start)


def usual_rate(manifest, device, workers):
    network = timm.create_model("densenet121", num_classes=len(manifest.classes)).to(device)
    optimizer = torch.optim.Adam(network.parameters(), 1e-4)
    loader = torch.utils.data.DataLoader(
        Files(manifest),
        32,
        shuffle=True,
        num_workers=workers,
        pin_memory=True,
        persistent_workers=workers > 0,
    )

    def epoch(_):
        for images, labels in loader:
            logits = network(images.to(device))
            loss = torch.nn.functional.binary_cross_entropy_with_logits(
                logits, labels.nan_to_num().to(device)
            )
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        loss.item()

    return rate(epoch, len(manifest), 1)


def pleura_rate(manifest, device, batch, steps, compiled):
    # Rows are drawn again as needed, so that each epoch has as many steps as a large data set's.
    recipe = find_recipe("znet").configured({"pretrained": False, "batch_size": batch})
    films = decode(manifest, recipe.preprocessing)
    films = films.take(np.resize(np.arange(len(films)), batch * steps))
    trainer = Trainer(new_network(recipe, films), recipe, FilmExamples(films, recipe, varied=True), device)
    return rate(
        lambda number: trainer.train_epoch(number, math.inf if compiled else 0), len(films), 1 + compiled
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data")
    parser.add_argument("--compile", action="store_true")
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--images", type=int, default=2048)
    parser.add_argument("--workers", type=int, default=16)
    parser.add_argument("--steps", type=int, default=200)
    parser.add_argument("--batches", type=int, nargs="+", default=[32, 256])
    options = parser.parse_args()
    manifest, device = load_data(options.data), pick_device(options.device)
    manifest = manifest.take(np.arange(min(len(manifest), options.images)))
    usual = usual_rate(manifest, device, options.workers)
    print(f"The usual loop: {usual:,.0f} images a second")
    for compiled in (False, True)[: 1 + options.compile]:
        for batch in options.batches:
            ours = pleura_rate(manifest, device, batch, options.steps, compiled)
            print(f"Pleura, batch {batch}{', compiled' * compiled}: {ours:,.0f}, ratio {ours / usual:.1f}")
