"""The images that the input guard learns from: real ones as other sites would make them, and junk."""

import torch
from torch.nn import functional

from pleura.inference.guard import POSES
from pleura.inference.guard import THUMBNAIL_SIDE as SIDE
from pleura.training.augmentation import each, relight, uniform, warp


def lesson(real: torch.Tensor, spare: torch.Tensor) -> torch.Tensor:
    """The real thumbnails in equal runs of each pose, then as much junk as there are spare ones."""
    junk = _junk(spare)[torch.randperm(len(spare))]
    return torch.cat([_posed(_weathered(_reframed(real))), _posed(_weathered(junk))])


def _posed(images: torch.Tensor) -> torch.Tensor:
    """An equal run of the images in each pose."""
    runs = zip(POSES, images.chunk(len(POSES)), strict=True)
    return torch.cat([(255 - run if pose.negative else run).rot90(pose.turns, (2, 3)) for pose, run in runs])


def _reframed(images: torch.Tensor) -> torch.Tensor:
    """As other sites frame their images: closer or wider, askew, mirrored, on black, grey or white."""
    images = torch.where(each(images, 0, 1) < 0.5, images, images.flip(3))
    layers = torch.cat([images, torch.full_like(images, 255)], 1)
    moved, covered = warp(layers, SIDE, turn=18, zoom=(0.68, 1.3), shift=0.1, squash=0.15).chunk(2, 1)
    return moved + _ground(images) * (1 - covered / 255)


def _weathered(images: torch.Tensor) -> torch.Tensor:
    """As other sites expose and process them, with labels and devices on top."""
    images = relight(images, gamma=2.2, gain=0.25)
    blurred = functional.interpolate(functional.avg_pool2d(images, 8), SIDE, mode="bilinear")
    images = (
        images + (images - blurred) * each(images, -0.3, 1.5) + _clouds(len(images), 3) * each(images, 0, 35)
    )
    images = images + torch.randn_like(images) * each(images, -8, 8).clamp(min=0)
    images = _with_shapes(images.clamp(0, 255), count=2, largest=0.12)
    low, high = images.amin((2, 3), keepdim=True), images.amax((2, 3), keepdim=True)
    return (images - low) / (high - low + 1e-3) * 255


def _junk(images: torch.Tensor) -> torch.Tensor:
    """Stand-ins for anything else: scraps and jigsaws of the images, clouds, and drawn shapes."""
    scraps, jigsaws, clouds, shapes, sections, limbs = images.chunk(6)
    scraps = warp(scraps, SIDE, turn=180, zoom=(0.1, 0.3), shift=0.35, squash=0.6)
    tiles = functional.unfold(functional.interpolate(jigsaws, SIDE, mode="area"), SIDE // 4, stride=SIDE // 4)
    jigsaws = functional.fold(tiles[..., torch.randperm(16)], SIDE, SIDE // 4, stride=SIDE // 4)
    octaves = [_clouds(len(clouds), cells) * each(clouds, 0, 1) ** 3 for cells in (2, 4, 8, 16, SIDE)]
    clouds = 128 + 60 * torch.stack(octaves).sum(0)
    shapes = _with_shapes(_ground(shapes).expand_as(clouds), count=6, largest=0.6)
    junk = torch.cat([scraps, jigsaws, clouds.clamp(0, 255), shapes])
    cut_out = ~_ellipses(len(junk), 0.15, 0.7, spread=0.15) & (each(junk, 0, 1) < 0.4)
    return torch.cat([torch.where(cut_out, 0, junk), _reframed(_sections(len(sections))), _limbs(limbs)])


def _sections(count: int) -> torch.Tensor:
    """Cuts through a body: an even disc with a mirrored pair of ragged hollows."""
    tissue, air = uniform(count, 120, 255).view(-1, 1, 1, 1), uniform(count, 0, 70).view(-1, 1, 1, 1)
    down, across = torch.meshgrid(*[torch.linspace(-1, 1, SIDE)] * 2, indexing="ij")
    down = down / each(air, 0.6, 1.3) + _clouds(count, 4) * 0.08
    across = across / each(air, 0.8, 1.3) + _clouds(count, 4) * 0.08
    radius = torch.hypot(down, across)
    wall = torch.hypot((down - each(air, -0.7, 0.7)) / each(air, 0.3, 0.8), across / each(air, 0.1, 0.5))
    hollow = (radius < each(air, 0.6, 0.95)) & (wall > 1) & (across.abs() > each(air, 0, 0.2))
    texture = (_clouds(count, 16) + _clouds(count, SIDE)).clamp(min=0) * each(air, 0, 40)
    return torch.where(hollow, air + texture, torch.where(radius < 1, tissue, air * each(air, 0, 1)))


def _limbs(images: torch.Tensor) -> torch.Tensor:
    """A band of soft tissue with a brighter one inside."""
    across = torch.linspace(-1, 1, SIDE) + _clouds(len(images), 3) * 0.1
    band, bone = (
        1 - ((across + each(images, -0.2, 0.2)) / each(images, 0.1, most)) ** 2 for most in (1, 0.4)
    )
    return band.clamp(min=0) * each(images, 40, 150) + bone.clamp(min=0).sqrt() * each(images, 20, 100)


def _ground(images: torch.Tensor) -> torch.Tensor:
    """A background for each image: most often black, else grey or white."""
    return each(images, -400, 400).clamp(0, 255)


def _with_shapes(images: torch.Tensor, count: int, largest: float) -> torch.Tensor:
    for _ in range(count):
        images = torch.where(_ellipses(len(images), 0.01, largest, spread=0.5), each(images, 0, 255), images)
    return images


def _ellipses(count: int, least_radius: float, most_radius: float, spread: float) -> torch.Tensor:
    """Masks of one ellipse each; lengths are shares of the side."""
    centres = uniform(2 * count, 0.5 - spread, 0.5 + spread).view(2, count, 1)
    radii = uniform(2 * count, least_radius, most_radius).view(2, count, 1)
    down, across = ((torch.linspace(0, 1, SIDE) - centres) / radii) ** 2
    return torch.lt(down[:, None, :, None] + across[:, None, None, :], 1)


def _clouds(count: int, cells: int) -> torch.Tensor:
    return functional.interpolate(torch.randn(count, 1, cells, cells), SIDE, mode="bilinear")
