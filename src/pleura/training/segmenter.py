"""Teaches the segmenter from the masks in the data."""

import math

import torch
from torch.nn import functional

from pleura.imaging.canvas import Pixels
from pleura.networks.segmenter import Segmenter
from pleura.training.hardware import fastest_layout, mixed_precision
from pleura.training.steps import train_steps

BATCH = 16
PATCH = 80  # pixels of a whole slice that one example shows
ON_LESION = 0.5  # the share of those that hold the slice's lesion


def train_segmenter(examples: Pixels, *, centred: bool, steps: int, device: torch.device) -> Segmenter:
    """`examples` is (images, 2, side, side): each frame and its mask, both in 0..255."""
    network = Segmenter(centred=centred).to(device, memory_format=fastest_layout(device))  # type: ignore[call-overload]
    pairs = torch.from_numpy(examples)
    side = pairs.shape[-1] if centred else min(PATCH, pairs.shape[-1])

    def loss(_: int) -> torch.Tensor:
        batch = pairs[torch.randint(len(pairs), (BATCH,))].to(device).float()
        images, truth = warped(batch, side, None if centred else _places(batch[:, 1])).split(1, 1)
        with mixed_precision(device):
            logits = network(regraded(images))
        return _loss(logits, truth / 255, together=not centred)

    train_steps(network, loss, steps, "Segmenter", lr=6e-3)
    return network  # type: ignore[no-any-return]


def warped(planes: torch.Tensor, side: int, centres: torch.Tensor | None = None) -> torch.Tensor:
    """Squares turned, mirrored, scaled and shifted at random, about the middle or given (x, y) in -1..1."""
    count, reach = len(planes), side / planes.shape[-1]
    angle, zoom = torch.rand(count) * 2 * math.pi, (torch.randn(count, 1, 1) * 0.1).exp()
    turn = torch.stack([angle.cos(), -angle.sin(), angle.sin(), angle.cos()], 1).view(count, 2, 2)
    turn[:, 0] *= torch.randint(2, (count, 1)) * 2 - 1
    shift = torch.randn(count, 2) * 0.025 + (0 if centres is None else centres)
    matrices = torch.cat([turn * zoom * reach, shift[..., None]], 2).to(planes.device)
    grid = functional.affine_grid(matrices, [count, 1, side, side], align_corners=False)
    return functional.grid_sample(planes, grid, padding_mode="reflection", align_corners=False)


def regraded(images: torch.Tensor) -> torch.Tensor:
    """With another scanner's contrast and noise."""
    gain, offset, noise = torch.randn(3, len(images), 1, 1, 1, device=images.device)
    return torch.addcmul(images * (1 + 0.05 * gain) + 4 * offset, 4 * noise, torch.randn_like(images))


def _places(masks: torch.Tensor) -> torch.Tensor:
    """For each slice, a place near its lesion or anywhere in the chest, as (x, y) in -1..1."""
    count, side = len(masks), masks.shape[-1]
    weights = masks.cpu() + 1e-9
    lesions = torch.stack([weights.sum(axis).multinomial(1)[:, 0] for axis in (1, 2)], 1) * 2 / side - 1
    near = lesions + (torch.rand(count, 2) - 0.5) * PATCH / side
    return torch.where(torch.rand(count, 1) < ON_LESION, near, torch.randn(count, 2) * 0.3)


def _loss(logits: torch.Tensor, truth: torch.Tensor, *, together: bool) -> torch.Tensor:
    """Cross-entropy and soft Dice: of each example, or of all together where many are empty."""
    axes = (0, 1, 2, 3) if together else (1, 2, 3)
    found = logits.sigmoid()
    dice = (2 * (found * truth).sum(axes) + 1) / ((found + truth).sum(axes) + 1)
    return functional.binary_cross_entropy_with_logits(logits, truth) + 1 - dice.mean()
