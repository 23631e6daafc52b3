"""Drawn chests with planted lesions, for tests that have to learn something."""

import csv
from functools import cache

import cv2
import numpy as np

WIDTH, HEIGHT = 160, 128
FINDINGS = ("Spot", "Hole")


@cache
def _small_densenet():
    from timm.models import DenseNet, register_model

    @register_model
    def small_densenet(in_chans, num_classes, global_pool, **_):
        return DenseNet(16, (1, 1), num_classes, in_chans, global_pool, bn_size=2)

    return "small_densenet"


def tiny_trunk(**changes):
    """A DenseNet that learns these pictures in seconds."""
    return {"backbone": _small_densenet(), "pretrained": False, "size": 96, **changes}


def tiny_settings(**changes):
    """For znet."""
    return {
        **tiny_trunk(),
        "sharpness": 0.1,  # sharper pooling lets so small a network settle on a lesion's rim
        "lr": 3e-3,
        "depth": 32,
        **changes,
    }


def chest(random, findings=()):
    """A film that is wider than tall, and the box (x, y, width, height) of each finding."""
    film = np.full((HEIGHT, WIDTH), 150, np.uint8)
    film[HEIGHT - random.integers(14, 24) :] = 200
    film[:, :6] = film[:, -6:] = 0
    for x in (46, 114):
        centre = (x + int(random.integers(-4, 5)), 56 + int(random.integers(-4, 5)))
        cv2.ellipse(
            film, centre, (int(random.integers(24, 30)), int(random.integers(42, 50))), 0, 0, 360, 90, -1
        )
    film[:5, 76:84] = 255  # a marker, so that a lesion does not change the grey range
    boxes = {}
    for finding, lung in zip(findings, random.permutation([46, 114]), strict=False):
        x, y = int(lung + random.integers(-8, 9)), int(random.integers(28, 88))
        cv2.circle(film, (x, y), 12, {"Spot": 235, "Hole": 5}[finding], -1)
        boxes[finding] = (x - 12, y - 12, 25, 25)
    texture = cv2.resize(random.normal(0, 7, (16, 20)), (WIDTH, HEIGHT)) + random.normal(0, 5, film.shape)
    return np.clip(cv2.GaussianBlur(film, (0, 0), 1.2) + texture, 0, 255).astype(np.uint8), boxes


def write_table(folder, images, seed=0, prefix="patient"):
    """A table of two images a patient, with boxes. `Rumour` is a label that the pixels do not show."""
    random = np.random.default_rng(seed)
    folder.mkdir(exist_ok=True)
    with (folder / "labels.csv").open("w", newline="") as file:
        table = csv.writer(file)
        table.writerow(["path", "label", "patient", "x", "y", "width", "height"])
        for number in range(images):
            film, boxes = chest(random, [finding for finding in FINDINGS if random.random() < 0.4])
            cv2.imwrite(str(folder / f"{number}.png"), film)
            labels = boxes | ({"Rumour": ("",) * 4} if random.random() < 0.3 else {})
            for label, box in (labels or {"No Finding": ("",) * 4}).items():
                table.writerow([f"{number}.png", label, f"{prefix}-{number // 2}", *box])
    return folder / "labels.csv"


def write_class_folders(folder, each, seed=0):
    random = np.random.default_rng(seed)
    for name in (*FINDINGS, "normal"):
        (folder / name).mkdir(parents=True)
        for number in range(each):
            cv2.imwrite(str(folder / name / f"{number}.png"), chest(random, {name} & {*FINDINGS})[0])
    return folder
