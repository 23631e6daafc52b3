"""Random changes to whole batches, on the training device. Batches are (images, 1, side, side) in 0..255."""

import math

import torch
from torch.nn import functional

MOST_SHIFT = 12  # pixels, as in Z-Net


def augment(canvases: torch.Tensor, kind: str, size: int) -> torch.Tensor:
    """The network's inputs, `size` wide, from canvases that may be wider."""
    margin = (canvases.shape[-1] - size) // 2
    if kind == "affine":
        moved = warp(canvases, size, turn=10, zoom=(0.84, 1.04), shift=0.05)
        return regrain(relight(moved, gamma=1.4, gain=0.15), noise=4)
    reach = MOST_SHIFT if kind == "shift" else 0
    padded = functional.pad(canvases, (reach,) * 4)
    corners = torch.randint(margin, margin + 2 * reach + 1, (len(canvases), 2)).tolist()
    return torch.stack(
        [one[:, y : y + size, x : x + size] for one, (y, x) in zip(padded, corners, strict=True)]
    )


def uniform(count: int, low: float, high: float) -> torch.Tensor:
    return torch.empty(count).uniform_(low, high)


def warp(
    images: torch.Tensor,
    size: int,
    *,
    turn: float,
    zoom: tuple[float, float],
    shift: float,
    squash: float = 0,
) -> torch.Tensor:
    """A view turned by up to `turn` degrees; its span `zoom` and its `shift` are shares of the side."""
    count = len(images)
    angle = uniform(count, -math.radians(turn), math.radians(turn))
    span, aspect = uniform(count, *zoom), uniform(count, -squash, squash).exp()
    across, down = span * aspect, span / aspect
    x, y = uniform(2 * count, -2 * shift, 2 * shift).chunk(2)  # the grid runs from -1 to 1
    rows = [across * angle.cos(), -down * angle.sin(), x, across * angle.sin(), down * angle.cos(), y]
    matrices = torch.stack(rows, 1).view(count, 2, 3).to(images.device)
    grid = functional.affine_grid(matrices, [count, 1, size, size], align_corners=False)
    # Linear interpolation would train on softer images than prediction sees, but MPS has no other.
    mode = "bilinear" if images.device.type == "mps" else "bicubic"
    return functional.grid_sample(images, grid, mode, align_corners=False).clamp(0, 255)


def relight(images: torch.Tensor, *, gamma: float, gain: float) -> torch.Tensor:
    """A gamma between 1/`gamma` and `gamma`, and brightness changed by up to a share `gain`."""
    powers, gains = gamma ** each(images, -1, 1), each(images, 1 - gain, 1 + gain)
    return ((images / 255) ** powers * gains).clamp(0, 1) * 255


def regrain(images: torch.Tensor, *, noise: float) -> torch.Tensor:
    """Softer or sharper, with up to `noise` grey levels of grain, so that file formats do not matter."""
    blurred = functional.avg_pool2d(images, 3, stride=1, padding=1, count_include_pad=False)
    fine, coarse = (torch.randn_like(images[..., ::step, ::step]) for step in (1, 2))
    coarse = functional.interpolate(coarse, images.shape[2:], mode="bilinear")
    changed = images.lerp(blurred, each(images, -0.5, 0.7))
    return (changed + fine * each(images, 0, noise) + coarse * each(images, 0, noise)).clamp(0, 255)


def each(images: torch.Tensor, low: float, high: float) -> torch.Tensor:
    """One random value for each image."""
    return uniform(len(images), low, high).view(-1, 1, 1, 1).to(images.device)
