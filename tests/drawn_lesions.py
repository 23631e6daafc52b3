"""Drawn CT slices and crops, in HU, with lesions of known place and size."""

import numpy as np

AIR, LUNG, TISSUE = -1000, -850, 40
FIELD_MM, CROP_MM = 360, 50


def grid(field, shape):
    """Each pixel's y and x in millimetres from the centre."""
    return np.meshgrid(*((np.arange(n) - (n - 1) / 2) * field / n for n in shape), indexing="ij")


def noisy(hu, seed):
    return np.rint(hu + np.random.default_rng(seed).normal(0, 15, hu.shape)).astype(np.int16)


def chest(lesion=None, *, side=256, seed=0, density=TISSUE):
    """A slice and its lesion's mask. `lesion` is (x, y, radius) in mm; the lungs end at x = ±130."""
    y, x = grid(FIELD_MM, (side, side))
    hu = np.where(np.hypot(x / 165, y / 120) < 1, TISSUE, AIR)
    lungs = np.hypot((abs(x) - 75) / 55, y / 90) < 1
    hu[lungs] = LUNG
    hu[np.hypot(x, y + 30) < 8] = AIR  # the windpipe
    hu[(abs(y - 140) < 1.5) & (abs(x) < 150)] = 200  # the table
    mask = np.zeros_like(lungs)
    if lesion:
        mask = lungs & (np.hypot(x - lesion[0], y - lesion[1]) < lesion[2])
    return noisy(np.where(mask, density, hu), seed), mask


def crop(radius, *, shape=(71, 71), seed=0, density=TISSUE, wall=False, vessel=False):
    y, x = grid(CROP_MM, shape)
    mask = np.hypot(x, y) < radius
    hu = np.where((wall & (x > radius - 1)) | (vessel & (abs(x - y) < 1)), TISSUE, LUNG)
    return noisy(np.where(mask, density, hu), seed), mask


def dice(first, second):
    return 2 * (first & second).sum() / (first.sum() + second.sum())
