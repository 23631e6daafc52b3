"""What the text detector learns from: drawn text and markers, and drawn things that are neither."""

import math
import random
import string
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

from pleura.imaging.canvas import Pixels

WORDS = ("PORTABLE", "AP", "PA", "SUPINE", "ERECT", "UPRIGHT", "SEMI-UPRIGHT", "CHEST", "LEFT", "RIGHT", "kV")
EM = 48  # text is drawn this large, and then shrunk
CAPITAL = 0.72 * EM


def stamp(font: Path) -> Pixels:
    """(height, width, 4): the opacity of the ink and of its backing, and where to erase the ink and both."""
    marker = random.random() < 0.5
    ink: NDArray[Any] = (
        _marker(font) if marker else _stack([_line(_phrase(), font) for _ in range(random.choice([1, 1, 2]))])
    )
    ink = np.pad(ink, EM // 2)
    backing: NDArray[Any] = np.zeros_like(ink)
    style = random.random()
    x, y, width, height = cv2.boundingRect(ink)
    gap = random.randint(3, 14)
    if style < 0.2:
        cv2.rectangle(backing, (x - gap, y - gap, width + 2 * gap, height + 2 * gap), 255, -1)
    elif style < 0.3:
        backing = cv2.dilate(ink, _disc(random.randint(2, 6)))
    elif style < 0.45 and max(width, height) < EM:
        middle, radius = (x + width // 2, y + height // 2), max(width, height) // 2 + gap // 2 + 9
        cv2.circle(ink, middle, radius, 255, random.randint(2, 4))
        cv2.circle(backing, middle, radius + 3, random.choice([0, 255]), -1)
    scale = (_between(7, 44) if marker else _between(4, 24)) / CAPITAL
    layers = cv2.resize(
        cv2.merge([ink, backing]),
        None,
        fx=scale * _between(0.7, 1.3),
        fy=scale,
        interpolation=cv2.INTER_AREA,
    )
    layers = _turned(np.pad(layers, ((4, 4), (4, 4), (0, 0))), marker)
    layers = cv2.GaussianBlur(layers, (5, 5), random.choice([0.1, 0.1, 0.4, 0.6, 0.9]))
    layers = np.dstack([layers, _around(layers[..., 0]), _around(layers.max(axis=2))])
    x, y, width, height = cv2.boundingRect(layers[..., 3].copy())
    return np.asarray(layers[y : y + height, x : x + width])


def burn(pixels: Pixels, target: Pixels, layers: Pixels) -> None:
    """Put a stamp anywhere on an image, perhaps over its edge, and mark it in `target`."""
    spans = []
    for length, room in zip(layers.shape, pixels.shape, strict=False):
        start = random.randint(-length // 4, room - min(length * 3 // 4, room // 2))
        spans.append((slice(max(start, 0), start + length), slice(max(-start, 0), room - start)))
    (rows, own_rows), (columns, own_columns) = spans
    ink, backing, erase, with_backing = cv2.split(layers[own_rows, own_columns])
    under = pixels[rows, columns].astype(np.float32)
    grey = cv2.mean(under, erase)[0]
    if grey > 225 or (grey > 90 and random.random() < 0.1):
        shade, back = random.uniform(0, grey - 60), 255.0
    else:
        shade = random.choice([255, random.uniform(min(grey + 40, 255), 255)])
        back = random.choice([0, 0, grey / 2, (2 * grey + shade) / 3])
    if cv2.mean(abs(under - back), backing)[0] > 25:  # one that cannot be seen would teach guessing
        under += (back - under) * (backing * np.float32(random.uniform(0.6, 1.3) / 255)).clip(max=1)
        erase = with_backing
    under += (shade - under) * (ink * np.float32(1 / 255))
    pixels[rows, columns] = under
    target[rows, columns] |= erase.astype(np.uint8)


def add_nodule(pixels: Pixels) -> None:
    """Round, and as dense as metal at most. Only beside a letter is such a thing a marker's bead."""
    nodule, radius = np.zeros_like(pixels), _between(2, 22)
    axes = round(radius * _between(1, 1.3)), round(radius)
    cv2.ellipse(
        nodule, _anywhere(pixels), axes, random.uniform(0, 180), 0, 360, _between(35, 200), -1, cv2.LINE_AA
    )
    cv2.add(pixels, cv2.GaussianBlur(nodule, (7, 7), _between(0.4, 2)), pixels)


def drawn_slice(side: int) -> Pixels:
    """Like a CT slice: bright walls, and dark lungs full of vessels, airways and nodules."""
    vessels = np.zeros((2 * side, 2 * side), np.uint8)
    size = _between(0.7, 1.8)
    for _ in range(random.randint(10, 50)):
        _branch(vessels, _anywhere(vessels), random.uniform(0, math.tau), size * _between(2, 9))
    for _ in range(random.randint(100, 900)):
        radius = size * _between(1, 4) * random.choice([1] * 15 + [3])
        axes = round(radius * _between(1, 2.2)), round(radius)
        ring = random.choice([-1] * 12 + [2])
        shade = min(random.uniform(20, 90) * radius, 255)
        cv2.ellipse(vessels, _anywhere(vessels), axes, random.uniform(0, 180), 0, 360, shade, ring)
    lung = cv2.resize(vessels, (side, side), interpolation=cv2.INTER_AREA) * _between(0.7, 1.4)
    lung += random.uniform(0, 70) + _noise(side, 120) * _between(2, 16)
    lung += (_noise(side, 14) + _noise(side, 70) / 2 - 1).clip(0, 1) * random.choice([0, 60, 160])
    body = _noise(side, random.randint(4, 9)) + _noise(side, random.randint(20, 70)) * _between(0.02, 0.25)
    wall_share = ((body + random.uniform(-0.4, 0.5)) * _between(8, 60)).clip(0, 1)
    muscle = np.tanh(_noise(side, random.randint(15, 50)) * 4) * _between(2, 16)
    wall = random.uniform(110, 245) + muscle + _shells(side) * _between(30, 200)
    air = lung if random.random() < 0.75 else random.uniform(0, 30) + _arcs(side)
    image = air.clip(max=255) * (1 - wall_share) + wall.clip(max=255) * wall_share
    image = cv2.GaussianBlur(image, (5, 5), _between(0.3, 1.2)) + _noise(side, side) * _between(0.5, 9)
    return np.asarray(image.clip(0, 255), np.uint8)


def _shells(side: int) -> NDArray[Any]:
    """Bones in section, as 0..1: a bright cortex around mottled marrow."""
    depth = (
        _noise(side, random.randint(14, 40))
        + _noise(side, 70) * _between(0.05, 0.5)
        - random.uniform(0.8, 1.5)
    )
    marrow = (depth * _between(1.5, 6) - 1).clip(0, 1) * (random.random() + _noise(side, 130) / 5)
    return np.asarray((depth * 8).clip(0, 1) - marrow)


def _arcs(side: int) -> NDArray[Any]:
    """The scanner's table, tubes and clothes."""
    arcs = np.zeros((side, side), np.uint8)
    for _ in range(random.randint(5, 25)):
        length, angle = _between(8, 250), random.gauss(0, 40)
        axes = round(length), round(length * _between(0.05, 0.6))
        shade, width = random.uniform(40, 255), random.choice([1, 1, 2, 3, 5])
        cv2.ellipse(
            arcs, _anywhere(arcs), axes, angle, 0, random.choice([180, 360]), shade, width, cv2.LINE_AA
        )
    return arcs.astype(np.float32)


def _around(opacity: NDArray[Any]) -> NDArray[Any]:
    strokes = (opacity > 0.2 * opacity.max()).astype(np.uint8) * 255
    return cv2.morphologyEx(cv2.dilate(strokes, _disc(2)), cv2.MORPH_CLOSE, _disc(2), borderValue=0)


def _branch(image: Pixels, start: tuple[int, int], angle: float, width: float) -> None:
    length = random.uniform(2, 7) * (width + 1)
    end = round(start[0] + length * math.cos(angle)), round(start[1] + length * math.sin(angle))
    cv2.line(image, start, end, min(random.uniform(30, 70) * width, 255), math.ceil(width))
    for side in (-1, 1):
        if width > 1.5 and random.random() < 0.7:
            _branch(image, end, angle + side * random.uniform(0, 0.8), width * random.uniform(0.55, 0.85))


def _phrase() -> str:
    def word() -> str:
        letters = random.choice([string.ascii_uppercase, string.ascii_lowercase, string.digits * 2 + ":/-."])
        drawn = random.choice(string.ascii_uppercase) + "".join(
            random.choices(letters, k=random.randint(1, 7))
        )
        return random.choice([drawn, drawn, random.choice(WORDS)])

    return " ".join(word() for _ in range(random.choice([1, 1, 2])))


def _marker(font: Path) -> Pixels:
    """A side's letter or an arrow, perhaps with the radiographer's initials and a bead."""
    if random.random() < 0.08:
        arrow = np.zeros((44, 30), np.uint8)
        cv2.fillPoly(
            arrow, [np.array([(15, 0), (30, 20), (19, 20), (19, 44), (11, 44), (11, 20), (0, 20)])], 255
        )
        return arrow
    parts = [_line(random.choice("LLLLLRRRRDAP"), font)]
    if random.random() < 0.45:
        initials = _line(
            "".join(random.choices(string.ascii_uppercase + string.digits, k=random.randint(2, 3))), font
        )
        scale = random.uniform(0.3, 0.65)
        parts.append(np.asarray(cv2.resize(initials, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)))
        if random.random() < 0.35:
            parts.append(_disc(random.randint(8, 19)) * random.randint(130, 255))
    random.shuffle(parts)
    return _stack(parts)


def _line(text: str, font: Path) -> Pixels:
    page = Image.new("L", (EM * (len(text) + 2), 2 * EM))
    face, bolder = ImageFont.truetype(font, EM), random.choice([0, 0, 0, 1, 2])
    ImageDraw.Draw(page).text((EM // 2, EM // 4), text, 255, face, stroke_width=bolder)
    return np.asarray(page.crop(page.getbbox()))


def _stack(parts: list[Pixels]) -> Pixels:
    width, gap = max(part.shape[1] for part in parts), random.randint(4, 16)
    spares = (width - part.shape[1] for part in parts)
    return np.vstack(
        [
            np.pad(part, ((0, gap), (spare // 2, spare - spare // 2)))
            for part, spare in zip(parts, spares, strict=True)
        ]
    )


def _turned(layers: NDArray[Any], marker: bool) -> NDArray[Any]:
    """Lead markers lie anyhow. Quarter turns and mirroring come later, with the whole image."""
    if random.random() > (0.5 if marker else 0.15):
        return layers
    height, width = layers.shape[:2]
    side = math.ceil(math.hypot(height, width))
    turn = cv2.getRotationMatrix2D((width / 2, height / 2), random.gauss(0, 20), 1)
    turn[:, 2] += (side - width) / 2, (side - height) / 2
    return cv2.warpAffine(layers, turn, (side, side))


def _noise(side: int, cells: int) -> NDArray[Any]:
    coarse = np.random.standard_normal((cells, cells)).astype(np.float32)
    return cv2.resize(coarse, (side, side), interpolation=cv2.INTER_CUBIC)


def _anywhere(image: Pixels) -> tuple[int, int]:
    return random.randrange(image.shape[1]), random.randrange(image.shape[0])


def _disc(radius: int) -> NDArray[Any]:
    return cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * radius + 1, 2 * radius + 1))


def _between(low: float, high: float) -> float:
    """Each ratio is as likely as any other."""
    return math.exp(random.uniform(math.log(low), math.log(high)))
