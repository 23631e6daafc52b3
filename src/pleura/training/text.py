"""Trains the bundled text detector.

python -m pleura.training.text FILMS.txt FONTS.txt OUT.onnx    (each list has one path a line)

Text is drawn onto real films, which carry real markers that nobody has labelled. So the films' rims count
for little at first. After each round the detector labels them itself, and the next round looks most at
what it found: real markers on the rim, and its own mistakes in the middle.
"""

import random
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import cv2
import numpy as np
import torch
from torch.nn import functional

from pleura.imaging.canvas import Pixels
from pleura.imaging.reader import read_image
from pleura.networks.text import STRIDE, TextNet
from pleura.preprocessing.text import SIDE, Mask, detector_input, regions
from pleura.training.export import export
from pleura.training.hardware import mixed_precision
from pleura.training.steps import train_steps
from pleura.training.text_images import add_nodule, burn, drawn_slice, stamp

ROUNDS, STEPS_A_ROUND, BATCH, CROP = 4, 8000, 16, 128
STAMPS, SLICES = 12000, 700
CELLS = SIDE // STRIDE
RIM = np.ones((CELLS, CELLS), bool)  # where real markers lie
RIM[CELLS // 4 :, CELLS // 5 : -CELLS // 5] = False
RIM[CELLS // 8 :, CELLS // 4 : -CELLS // 4] = False
RIM[CELLS // 16 :, CELLS // 3 : -CELLS // 3] = False
CPU = torch.device("cpu")


@dataclass
class Background:
    pixels: Pixels
    doubtful: Mask
    """The cells that may hold a real marker."""
    labels: Pixels = field(init=False)
    """(cells, cells, 2): whether each is text, and how far that is trusted, both as 0..255."""
    finds: np.ndarray = field(default_factory=lambda: np.empty((0, 2)))

    def __post_init__(self) -> None:
        self._label(np.zeros_like(self.doubtful), np.where(self.doubtful, 40, 255))

    @classmethod
    def from_film(cls, file: Path) -> Self:
        """A real marker lies on the rim, and is brighter than what is around it."""
        pixels = detector_input(read_image(file).pixels)
        bright = cv2.morphologyEx(pixels, cv2.MORPH_TOPHAT, np.ones((21, 21), np.uint8)) > 20
        near = cv2.dilate(bright.astype(np.uint8), np.ones((7, 7), np.uint8))
        return cls(pixels, RIM & (cv2.resize(near, (CELLS, CELLS)) > 0))

    def relabel(self, logits: np.ndarray) -> None:
        """Nearly every film has a marker, so its best find needs less certainty than the others."""
        sure = np.clip(logits.max(where=self.doubtful, initial=0), 0, 3)
        text = regions((logits > -1) & self.doubtful, logits >= sure)
        beside = cv2.dilate(text.astype(np.uint8), np.ones((11, 11), np.uint8)) > 0
        unsure = cv2.dilate((logits > 0).astype(np.uint8), np.ones((3, 3), np.uint8)) > 0
        self._label(
            text, np.select([text | ~self.doubtful, beside, unsure], [255, 5, 25], 100 if text.any() else 25)
        )
        self.finds = np.argwhere(text | ((logits > -1.5) & ~self.doubtful))

    def _label(self, text: Mask, trust: np.ndarray) -> None:
        self.labels = np.dstack([text * 255, trust]).astype(np.uint8)


def train_detector(films: list[Path], fonts: list[Path]) -> bytes:
    for seed in (random.seed, np.random.seed, torch.manual_seed):
        seed(0)
    backgrounds = [Background.from_film(film) for film in films]
    backgrounds += [Background(drawn_slice(SIDE), np.zeros_like(RIM)) for _ in range(SLICES)]
    stamps = [stamp(random.choice(fonts)) for _ in range(STAMPS)]
    network = TextNet().to(memory_format=torch.channels_last)

    def loss(step: int) -> torch.Tensor:
        if step and step % STEPS_A_ROUND == 0:
            _relabel(network, backgrounds)
            network.train()
        crops = [_crop(random.choice(backgrounds), stamps) for _ in range(BATCH)]
        images, labels = (torch.from_numpy(np.stack(part)) for part in zip(*crops, strict=True))
        with mixed_precision(CPU):
            logits = network(images[:, None])[:, 0]
        text, trust = (labels / 255).unbind(3)
        return functional.binary_cross_entropy_with_logits(logits, text, trust)

    steps = ROUNDS * STEPS_A_ROUND
    train_steps(network, loss, steps, "Text detector", lr=6e-3, weight_decay=0.03, warm_up=0.05)
    return export(network, (1, 1, SIDE, SIDE), ["logits"], halve=True)


def _relabel(network: TextNet, backgrounds: list[Background]) -> None:
    network.eval()
    with torch.no_grad(), mixed_precision(CPU):
        for background in backgrounds:
            background.relabel(network(torch.from_numpy(background.pixels)[None, None])[0, 0].numpy())


def _crop(background: Background, stamps: list[Pixels]) -> tuple[Pixels, Pixels]:
    """A part of the background in some other size, tone and pose, with text on it; and its labels."""
    span = random.randint(22, 40)  # cells
    at_find = len(background.finds) and random.random() < 0.35
    middle = random.choice(background.finds) if at_find else np.random.randint(CELLS, size=2)
    top, left = (middle - np.random.randint(3, span - 3, 2)).clip(0, CELLS - span)
    part = background.pixels[top * STRIDE : (top + span) * STRIDE, left * STRIDE : (left + span) * STRIDE]
    labels = cv2.resize(background.labels[top : top + span, left : left + span], (CROP // STRIDE,) * 2)
    pixels = _toned(cv2.resize(part, (CROP, CROP), interpolation=cv2.INTER_CUBIC))
    if not labels[..., 0].any() and random.random() < 0.4:
        add_nodule(pixels)
    drawn = np.zeros_like(pixels)
    for layers in random.choices(stamps, k=random.choice([0, 1, 1, 2, 3])):
        burn(pixels, drawn, layers)
    labels = np.maximum(labels, cv2.resize(drawn, labels.shape[:2], interpolation=cv2.INTER_AREA)[..., None])
    if random.random() < 0.25:
        saved = cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, random.randint(50, 95)])[1]
        pixels = np.asarray(cv2.imdecode(saved, cv2.IMREAD_GRAYSCALE), np.uint8)
    if random.random() < 0.2:
        pixels = ~pixels
    turns, step = random.choice([0, 0, 0, 1, 2, 3]), random.choice([1, 1, -1])
    return np.rot90(pixels[:, ::step], turns), np.rot90(labels[:, ::step], turns)


def _toned(pixels: np.ndarray) -> Pixels:
    if random.random() < 0.2:
        sharper = random.uniform(0.5, 2)
        pixels = cv2.addWeighted(pixels, 1 + sharper, cv2.blur(pixels, (5, 5)), -sharper, 0)
    curve = 255 * np.linspace(0, 1, 256) ** 2 ** random.gauss(0, 0.35)
    pivot = cv2.mean(pixels)[0] * random.uniform(0.5, 1.2)
    curve = (curve - pivot) * 2 ** random.gauss(0, 0.4) + pivot
    return np.asarray(cv2.LUT(pixels, curve.clip(0, 255).astype(np.uint8)), np.uint8)


if __name__ == "__main__":
    film_list, font_list, out = map(Path, sys.argv[1:])
    listed = ([Path(line) for line in file.read_text().splitlines()] for file in (film_list, font_list))
    out.write_bytes(train_detector(*listed))
