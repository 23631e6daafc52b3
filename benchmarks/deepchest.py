"""Each Deep-chest network's prediction, heat maps included, beside eager float32 PyTorch without them.

python benchmarks/deepchest.py [--backbone NAME] [RECIPE...]
"""

import argparse
import copy
import time
from functools import partial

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
def eager_rate(network, images, layout):
    """At its better batch size."""
    inputs = (torch.tensor(images) / 255).expand(-1, 3, -1, -1).contiguous(memory_format=layout)
    network = copy.deepcopy(network).to(memory_format=layout)

    def work(some, batch):
        return [network.head.logits(network.trunk(one)) for one in some.split(batch)]

    return max(rate(partial(work, batch=batch), inputs) for batch in (1, 8))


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
        plain, tuned = (
            eager_rate(network, images[:24], layout)
            for layout in (torch.contiguous_format, torch.channels_last)
        )
        graph = export(with_winograd(network), (1, 1, 224, 224), network.head.outputs, halve=False)
        print(f"{name}: PyTorch {plain:.1f} images/s, and {tuned:.1f} with channels last")
        for precision in (FULL_PRECISION, *reduced_precisions()):
            ours = engine_rate(Engine(graph, precision), images)
            print(f"  Pleura in {precision}: {ours:.1f}, ratios {ours / plain:.1f} and {ours / tuned:.1f}")
