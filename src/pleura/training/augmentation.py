"""Random changes to whole batches, on the training device. Batches are (images, 1, side, side) in 0..255."""

import math

import torch
from torch.nn import functional

from pleura.training.hardware import mixed_precision

MOST_SHIFT = 12  # pixels, as in Z-Net


def augment(canvases: torch.Tensor, kind: str, size: int, *, grain: float = 4) -> torch.Tensor:
    """The network's inputs, `size` wide, from canvases that may be wider.

    Planes after the first, such as masks, move with it and keep their tones.
    """
    margin = (canvases.shape[-1] - size) // 2
    if kind == "affine":
        moved = warp(canvases, size, turn=10, zoom=(0.84, 1.04), shift=0.05)
        images = regrain(relight(moved[:, :1], gamma=1.4, gain=0.15), noise=grain)
        return torch.cat([images, moved[:, 1:]], 1)
    if kind == "skew":  # Deep-chest's
        moved = warp(canvases, size, turn=10, zoom=(1, 1), shift=0.1, skew=0.15)
        return torch.where(each(moved, 0, 1) < 0.5, moved.flip(3), moved)
    if kind == "none":
        return canvases[..., margin : margin + size, margin : margin + size].contiguous()
    padded = functional.pad(canvases, (MOST_SHIFT,) * 4)
    corners = torch.randint(margin, margin + 2 * MOST_SHIFT + 1, (len(canvases), 2)).tolist()
    return torch.stack(
        [one[:, y : y + size, x : x + size] for one, (y, x) in zip(padded, corners, strict=True)]
    )


def shrink(canvases: torch.Tensor, side: int) -> torch.Tensor:
    return functional.interpolate(canvases, side, mode="bilinear", antialias=True)


def uniform(count: int, low: float, high: float, device: torch.device | None = None) -> torch.Tensor:
    return torch.empty(count, device=device).uniform_(low, high)


def warp(
    images: torch.Tensor,
    size: int,
    *,
    turn: float,
    zoom: tuple[float, float],
    shift: float,
    squash: float = 0,
    skew: float = 0,
) -> torch.Tensor:
    """A view turned by up to `turn` degrees; its span `zoom` and its `shift` are shares of the side."""
    count, device = len(images), images.device
    angle = uniform(count, -math.radians(turn), math.radians(turn), device)
    span, aspect = uniform(count, *zoom, device), uniform(count, -squash, squash, device).exp()
    across, down = span * aspect, span / aspect
    x, y = uniform(2 * count, -2 * shift, 2 * shift, device).chunk(2)  # the grid runs from -1 to 1
    rows = [across * angle.cos(), -down * angle.sin(), x, across * angle.sin(), down * angle.cos(), y]
    matrices = torch.stack(rows, 1).view(count, 2, 3)
    if skew:
        matrices[..., 1] += matrices[..., 0] * uniform(count, -skew, skew, device)[:, None]
    grid = functional.affine_grid(matrices, [count, 1, size, size], align_corners=False)
    # Linear interpolation would train on softer images than prediction sees, but MPS has no other.
    mode = "bilinear" if device.type == "mps" else "bicubic"
    return functional.grid_sample(images, grid, mode, align_corners=False).clamp(0, 255)


def deform(images: torch.Tensor, distance: float, kernel: int, sigma: float) -> torch.Tensor:
    """Elastic deformation: each pixel's shift is -`distance`, 0 or `distance`, smoothed by a Gaussian."""
    count, side = len(images), images.shape[-1]
    signs = torch.randint(-1, 2, (count, 2, side, side), dtype=images.dtype, device=images.device)
    with mixed_precision(images.device):
        shifts = distance * smooth(signs, kernel, sigma)
    return displace(images, shifts)


def reframe(canvases: torch.Tensor, *, most: float) -> torch.Tensor:
    """Half of them padded like a wide or a tall film, over up to a share `most` of each end."""
    from_middle = torch.linspace(-0.5, 0.5, canvases.shape[-1], device=canvases.device).abs()
    across = torch.where(each(canvases, 0, 1) < 0.5, from_middle, from_middle[:, None])
    return canvases * (across <= 0.5 - each(canvases, -most, most))


def smooth(fields: torch.Tensor, kernel: int, sigma: float) -> torch.Tensor:
    """A separable Gaussian with zeros beyond the edge, as two matrix products: far faster than convolving."""
    places = torch.arange(fields.shape[-1], device=fields.device)
    apart = places - places[:, None]
    total = sum(math.exp(-((tap - kernel // 2) ** 2) / (2 * sigma**2)) for tap in range(kernel))
    gaussian = torch.where(apart.abs() <= kernel // 2, (-(apart**2) / (2 * sigma**2)).exp() / total, 0)
    return gaussian @ fields @ gaussian


def displace(images: torch.Tensor, shifts: torch.Tensor) -> torch.Tensor:
    """Each pixel is taken from so far across and down; `shifts` is (images, 2, side, side)."""
    side = images.shape[-1]
    places = torch.linspace(-1, 1, side, device=images.device)
    grid = torch.stack(torch.meshgrid(places, places, indexing="xy")).add(shifts, alpha=2 / (side - 1))
    return functional.grid_sample(
        images, grid.permute(0, 2, 3, 1), "bilinear", "reflection", align_corners=True
    )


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
    return uniform(len(images), low, high, images.device).view(-1, 1, 1, 1)
