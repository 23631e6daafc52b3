"""Each Deep-chest network's prediction, heat maps included, beside eager float32 PyTorch without them.

python benchmarks/deepchest.py [--backbone NAME] [RECIPE...]
"""

import argparse
import time

import numpy as np
import torch

from pleura.engine import FULL_PRECISION, Engine, reduced_precisions, workers
from pleura.networks.winograd import with_winograd
from pleura.parallel import thread_map
from pleura.recipes import RECIPES, find_recipe
from pleura.training.export import export


def rate(work, images):
    work(images[:8])
    start = time.perf_counter()
    work(images)
    return len(images) / (time.perf_counter() - start)


@torch.inference_mode()
def eager_rate(network, images, batch):
    return rate(lambda some: [network.logits(one) for one in torch.tensor(some).split(batch)], images)


def engine_rate(engine, images):
    return rate(lambda some: list(thread_map(engine, some[:, None], workers())), images)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("recipes", nargs="*", default=[name for name in RECIPES if "deepchest-" in name])
    parser.add_argument("--backbone")
    options = parser.parse_args()
    images = np.random.default_rng(0).integers(256, size=(96, 1, 224, 224), dtype=np.uint8)
    for name in options.recipes:
        settings = {"pretrained": False} | ({"backbone": options.backbone} if options.backbone else {})
        network = find_recipe(name).configured(settings).network(4).eval()
        theirs = max(eager_rate(network, images[:24], batch) for batch in (1, 8))
        graph = export(with_winograd(network), (1, 1, 224, 224), network.head.outputs, halve=False)
        print(f"{name}: PyTorch {theirs:.1f} images/s")
        for precision in (FULL_PRECISION, *reduced_precisions()):
            ours = engine_rate(Engine(graph, precision), images)
            print(f"  Pleura in {precision}: {ours:.1f}, ratio {ours / theirs:.1f}")
