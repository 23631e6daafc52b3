"""Teaches the input guard what the training images look like. `inference.guard` says how it is used."""

from collections.abc import Iterator

import numpy as np
import torch
from torch.nn import functional

from pleura.datasets.cache import Films
from pleura.datasets.manifest import evenly
from pleura.imaging.canvas import Canvas
from pleura.inference.guard import JUNK, POSES, SCANNERS, THUMBNAIL_SIDE, Guard, GuardRules, thumbnail
from pleura.networks.guard import GuardNet
from pleura.training.export import export
from pleura.training.guard_images import lesson
from pleura.training.hardware import fastest_layout, mixed_precision
from pleura.training.steps import train_steps

SAMPLE = 4096
FEWEST_STEPS, MOST_STEPS = 150, 2500  # between them, a step for each training image
REAL_A_STEP, JUNK_A_STEP = 64, 48
LEAST_FIT = -0.5  # the answers that a pose implies must have a typical probability of 0.6
ENOUGH_TO_BE_STRICT = 500  # validation images


def train_guard(training: Films, validation: Films, device: torch.device) -> tuple[bytes, GuardRules]:
    """The guard's graph, and rules that let the validation films through."""
    thumbnails = np.stack([thumbnail(canvas, 64) for canvas in _sample(training)])
    network = _fit(torch.from_numpy(thumbnails)[:, None].float(), device)
    graph = export(network, (len(POSES), 1, THUMBNAIL_SIDE, THUMBNAIL_SIDE), ["answers"], halve=True)

    def fits(knows_poses: bool) -> np.ndarray:
        guard = Guard(graph, GuardRules(LEAST_FIT, knows_poses, []))
        return np.stack([guard.fits(canvas)[0] for canvas in _sample(validation)])

    familiar = fits(True)
    knows_poses = bool((familiar > LEAST_FIT / 2).mean() >= 0.97)
    if not knows_poses:
        familiar = fits(False)
    # Few images say little about how familiar ones vary. And where even they fit poorly, only what fits
    # far worse than they do is refused.
    leeway = min(max(ENOUGH_TO_BE_STRICT / len(familiar), 1), 2.5)
    least_fit = min(LEAST_FIT * leeway, 3 * float(np.quantile(familiar, 0.02)))
    return graph, GuardRules(least_fit, knows_poses, _modalities(training))


def _sample(films: Films) -> Iterator[Canvas]:
    return films.canvases(evenly(len(films), SAMPLE))


def _modalities(films: Films) -> list[str]:
    kinds = set(films.known_modalities)
    return sorted(kinds) if kinds <= SCANNERS.keys() else []


def _fit(thumbnails: torch.Tensor, device: torch.device) -> GuardNet:
    network = GuardNet().to(device, memory_format=fastest_layout(device))  # type: ignore[call-overload]
    steps = min(max(len(thumbnails), FEWEST_STEPS), MOST_STEPS)
    poses = torch.arange(len(POSES)).repeat_interleave(REAL_A_STEP // len(POSES))
    targets = torch.cat([poses, torch.full((JUNK_A_STEP,), JUNK)]).to(device)

    def loss(_: int) -> torch.Tensor:
        real, spare = (thumbnails[torch.randint(len(thumbnails), (n,))] for n in (REAL_A_STEP, JUNK_A_STEP))
        images = lesson(real, spare).to(device, memory_format=fastest_layout(device))
        with mixed_precision(device):
            return functional.nll_loss(network(images), targets)

    train_steps(network, loss, steps, "Input guard", lr=4e-3)
    return network  # type: ignore[no-any-return]
