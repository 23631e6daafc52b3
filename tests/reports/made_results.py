"""A scan with one bright ball, and results of each shape that need no model."""

import numpy as np
from imaging.made_files import save_slice

from pleura.imaging.canvas import Rect
from pleura.imaging.geometry import affine_from
from pleura.imaging.image import Volume
from pleura.inference.heatmaps import Box, HeatMap
from pleura.inference.results import Finding, Outline, Result, SliceBox

SHAPE, SPACING, ORIGIN = (12, 80, 64), (2.5, 0.5, 0.75), (-10, -20, -30)
CENTRE, DIAMETER = (8, 26, 45), 15.2  # (slice, row, column), and mm
CARD = {
    "recipe": "made",
    "created": "2027-01-01",
    "data": "a ball",
    "credit": "",
    "shortcuts": [],
    "limits": ["Balls only."],
    "split": {part: {"images": 1} for part in ("train", "val", "test")},
    "test": {"images": 1, "classes": {}},
}


def ball_scan():
    offsets = (np.moveaxis(np.indices(SHAPE), 0, -1) - CENTRE) * SPACING
    hu = np.where(np.linalg.norm(offsets, axis=-1) < DIAMETER / 2, 100, -900).astype(np.int16)
    return Volume(hu, affine_from(np.diag(SPACING)[:, ::-1], ORIGIN))


def save_scan(folder, axes=(0, 1, 2), flips=(), prefix="", **elements):
    """The ball's scan, stored with its axes in any order and direction."""
    scan = ball_scan()
    steps, hu = (
        scan.affine[:3, :3].T * [[-1 if axis in flips else 1] for axis in range(3)],
        np.flip(scan.hu, flips),
    )
    origin = scan.position(*(SHAPE[axis] - 1 if axis in flips else 0 for axis in range(3)))
    steps, spacing = steps[list(axes)], np.take(SPACING, axes)
    elements = {
        "StudyInstanceUID": "1.2.4",
        "PixelSpacing": spacing[1:].tolist(),
        "ImageOrientationPatient": np.concatenate([steps[2] / spacing[2], steps[1] / spacing[1]]).tolist(),
    } | elements
    folder.mkdir(exist_ok=True)
    for index, plane in enumerate(hu.transpose(axes)):
        save_slice(folder / f"{prefix}{index * 7 % 101}", plane, origin + index * steps[0], **elements)
    return folder


def finding(name, probability, boxes=(), *, reliable=True, size=(64, 80), **more):
    heatmap = HeatMap(np.eye(4, dtype=np.float32), Rect(0, 0, *size), *size)
    return Finding(
        name, probability, 0.5, reliable and probability >= 0.5, reliable, heatmap, list(boxes), **more
    )


def ball_box(score=0.9, malignancy=0.25):
    """Around the ball's widest slice."""
    place = tuple(ball_scan().position(*CENTRE).tolist())
    return SliceBox(35, 11, 21, 31, score, CENTRE[0], place[2], DIAMETER, place, malignancy)


def nodule_result(path="scan", outlines=()):
    """The ball, and a candidate below the threshold."""
    place = tuple(ball_scan().position(2, 62, 12).tolist())
    boxes = [ball_box(), SliceBox(10, 60, 5, 5, 0.2, 2, place[2], 3.0, place, 0.04)]
    findings = [finding("nodule", 0.9, boxes, slice=8), finding("malignant", 0.25, slice=8)]
    return Result(str(path), "ok", "balls", 64, 80, findings, slices=SHAPE[0], outlines=list(outlines))


def sliced_result(path="scan"):
    boxes = [ball_box(malignancy=None)]
    shares = [None, *[0.1] * 7, 0.8, 0.4, 0.1, 0.1]
    findings = [
        finding("normal", 0.2, slice=1, slice_probabilities=[share and 1 - share for share in shares]),
        finding("lung_cancer", 0.8, boxes, slice=8, slice_probabilities=shares),
    ]
    return Result(str(path), "ok", "slices", 64, 80, findings, slices=SHAPE[0])


def film_result(path="film", **more):
    """For a film of 120 x 150."""
    boxes = [Box(10, 20, 30, 40, 0.9, 180), Box(0, 0, 100, 100, 0.5, 60)]
    findings = [
        finding("Effusion", 0.8, boxes, size=(120, 150)),
        finding("Mass", 0.1, boxes, size=(120, 150)),
        finding("Pneumothorax", 0.01, boxes, reliable=False, size=(120, 150)),
    ]
    return Result(str(path), "ok", "films", 120, 150, findings, **more)


TRIANGLE = Outline([(60, 70), (100, 70), (60, 120)])
