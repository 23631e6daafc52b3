"""Teaches the patch network to tell nodules from other candidates, as `inference.scan.views` shows them."""

import math

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.ndimage import gaussian_laplace
from torch import Tensor
from torch.nn import functional

from pleura.imaging.canvas import Pixels
from pleura.inference.scan.views import SIDE
from pleura.networks.nodules import PatchNet
from pleura.training.hardware import fastest_layout, mixed_precision
from pleura.training.steps import train_steps

BATCH = 64
BLOB_SIGMAS = (1.5, 2.5, 5.0)  # pixels
BLOB_REACH = 7


def fit_patches(patches: Pixels, nodule: NDArray[np.bool_], epochs: int) -> PatchNet:
    device = torch.device("cpu")
    images, targets = torch.from_numpy(patches)[:, None].float(), torch.from_numpy(nodule)[:, None].float()
    aims = torch.from_numpy(_aims(patches, nodule))
    network = PatchNet().to(memory_format=fastest_layout(device))

    def loss(_: int) -> Tensor:
        rows = torch.randint(len(patches), (BATCH,))
        shown = varied(images[rows], aims[rows, torch.randint(aims.shape[1], (BATCH,))])
        with mixed_precision(device):
            logits = network(shown.contiguous(memory_format=fastest_layout(device)))
        return functional.binary_cross_entropy_with_logits(logits, targets[rows])

    steps = math.ceil(epochs * len(patches) / BATCH)
    train_steps(network, loss, steps, "Patch network", lr=3e-3, weight_decay=0.1)
    return network


def _aims(patches: Pixels, nodule: NDArray[np.bool_]) -> NDArray[np.float32]:
    """(patches, choices, xy): where to centre each patch, in pixels from its middle.

    In a scan every candidate is centred on something bright. Many of the other patches are not, which would
    give them away, so they are also shown centred on their strongest blob of each size.
    """
    middle = patches.shape[1] // 2
    near = slice(middle - BLOB_REACH, middle + BLOB_REACH + 1)
    aims = np.zeros((len(patches), 1 + len(BLOB_SIGMAS), 2), np.float32)
    for row in np.flatnonzero(~nodule):
        for choice, sigma in enumerate(BLOB_SIGMAS, 1):
            blobs = gaussian_laplace(patches[row].astype(np.float32), sigma)[near, near]
            aims[row, choice] = np.subtract(np.unravel_index(blobs.argmin(), blobs.shape), BLOB_REACH)[::-1]
    return aims + np.float32(middle - (patches.shape[1] - 1) / 2)


def varied(images: Tensor, aims: Tensor) -> Tensor:
    """Turned, mirrored, scaled and shifted; and blurred, faded and noised as other scanners would."""
    count, side = len(images), images.shape[-1]

    def uniform(low: float, high: float, *shape: int) -> Tensor:
        return torch.empty(count, *shape).uniform_(low, high)

    def sometimes(share: float) -> Tensor:
        return (uniform(0, 1, 1, 1, 1) < share).float()

    angle = uniform(0, 2 * math.pi)
    turn = torch.stack([angle.cos(), -angle.sin(), angle.sin(), angle.cos()], 1).view(-1, 2, 2)
    scale = (uniform(-0.2, 0.2, 1, 1) + uniform(-0.08, 0.08, 1, 2)).exp() * uniform(-1, 1, 1, 2).sign()
    shift = aims + uniform(-1.5, 1.5, 2)
    placing = torch.cat([turn * scale * SIDE / side, shift[..., None] * 2 / side], 2)
    grid = functional.affine_grid(placing, [count, 1, SIDE, SIDE], align_corners=False)
    images = functional.grid_sample(images, grid, padding_mode="reflection", align_corners=False)

    # A section across thick slices is smeared along one of its axes.
    smear = sometimes(0.4) * uniform(0.5, 2.5, 1, 1, 1)
    along_rows, soft = sometimes(0.5), uniform(0.1, 0.8, 1, 1, 1)
    images = _blur(soft + smear * along_rows) @ images @ _blur(soft + smear * (1 - along_rows)).mT
    images = images * uniform(0.85, 1.1, 1, 1, 1) + uniform(-8, 12, 1, 1, 1)
    return (images + torch.randn_like(images) * sometimes(0.4) * uniform(0, 12, 1, 1, 1)).clamp(0, 255)


def _blur(sigmas: Tensor) -> Tensor:
    """For each sigma, the matrix of a Gaussian blur along one axis."""
    places = torch.arange(SIDE)
    return (-0.5 * ((places[:, None] - places) / sigmas) ** 2).clamp(min=-30).softmax(-1)
