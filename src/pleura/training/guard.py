"""Teaches the input guard what the training images look like. `inference.guard` says how it is used."""

import math

import numpy as np
import torch
from torch.nn import functional

from pleura.datasets.cache import Films
from pleura.imaging.preprocessing import Canvas
from pleura.inference.guard import JUNK, POSES, SCANNERS, THUMBNAIL_SIDE, Guard, GuardRules, thumbnail
from pleura.networks.guard import GuardNet
from pleura.progress import track
from pleura.training.augmentation import each, relight, uniform, warp
from pleura.training.export import export
from pleura.training.hardware import fastest_layout, mixed_precision

SAMPLE = 4096
FEWEST_STEPS, MOST_STEPS = 150, 2500  # between them, a step for each training image
REAL_A_STEP, JUNK_A_STEP = 64, 48
LEAST_FIT = -0.5  # the answers that a pose implies must have a typical probability of 0.6
ENOUGH_TO_BE_STRICT = 500  # validation images
SIDE = THUMBNAIL_SIDE


def train_guard(training: Films, validation: Films, device: torch.device) -> tuple[bytes, GuardRules]:
    """The guard's graph, and rules that let the validation films through."""
    thumbnails = np.stack([thumbnail(canvas, 64) for canvas in _sample(training)])
    network = _fit(torch.from_numpy(thumbnails)[:, None].float(), device)
    graph = export(network, (len(POSES), 1, SIDE, SIDE), ["answers"], halve=True)

    canvases = _sample(validation)

    def fits(knows_poses: bool) -> np.ndarray:
        guard = Guard(graph, GuardRules(LEAST_FIT, knows_poses, []))
        return np.stack([guard.fits(canvas) for canvas in canvases])

    knows_poses = bool((fits(True)[:, 0] > LEAST_FIT / 2).mean() >= 0.97)
    # Few images say little about how familiar ones vary. And where even they fit poorly, only what fits
    # far worse than they do is refused.
    leeway = min(max(ENOUGH_TO_BE_STRICT / len(canvases), 1), 2.5)
    least_fit = min(LEAST_FIT * leeway, 3 * float(np.quantile(fits(knows_poses)[:, 0], 0.02)))
    return graph, GuardRules(least_fit, knows_poses, _modalities(training))


def _sample(films: Films) -> list[Canvas]:
    return list(films.canvases(range(0, len(films), math.ceil(len(films) / SAMPLE))))


def _modalities(films: Films) -> list[str]:
    stated = films.manifest.details.get("modality", films.modalities)
    kinds = {own or label for own, label in zip(films.modalities, stated, strict=True)}
    return sorted(kinds) if kinds <= SCANNERS.keys() else []


def _fit(thumbnails: torch.Tensor, device: torch.device) -> GuardNet:
    network = GuardNet().to(device, memory_format=fastest_layout(device))  # type: ignore[call-overload]
    steps = min(max(len(thumbnails), FEWEST_STEPS), MOST_STEPS)
    optimizer = torch.optim.AdamW(network.parameters(), weight_decay=0.05, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 4e-3, total_steps=steps, pct_start=0.15)
    poses = torch.arange(len(POSES)).repeat_interleave(REAL_A_STEP // len(POSES))
    targets = torch.cat([poses, torch.full((JUNK_A_STEP,), JUNK)]).to(device)
    for _ in track(range(steps), "Input guard", steps):
        real, spare = (thumbnails[torch.randint(len(thumbnails), (n,))] for n in (REAL_A_STEP, JUNK_A_STEP))
        junk = _junk(spare)[torch.randperm(JUNK_A_STEP)]
        images = torch.cat([_posed(_weathered(_reframed(real))), _posed(_weathered(junk))])
        with mixed_precision(device):
            loss = functional.nll_loss(
                network(images.to(device, memory_format=fastest_layout(device))), targets
            )
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        schedule.step()
    return network  # type: ignore[no-any-return]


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
