"""Files to upload, and a model whose results are known."""

import time
from pathlib import Path

import cv2
import numpy as np
import phantoms

from pleura.imaging.canvas import Rect
from pleura.inference.heatmaps import HeatMap
from pleura.inference.model import Model
from pleura.inference.results import Finding, Outline, Result, SimilarCase, SliceBox

SMALL_MODEL = Path(__file__).parents[1] / "inference" / "format-1.pleura"  # finds Spot and Hole
NODULES = [
    SliceBox(4, 2, 4, 4, 0.9, 3, -22.5, 8.2, (-5.5, -18, -22.5), 0.7),
    SliceBox(10, 6, 3, 3, 0.6, 0, -30, 4.1, (-1.4, -16.3, -30), 0.2),
]


def film(seed, *findings):
    """A PNG file's bytes."""
    return cv2.imencode(".png", phantoms.chest(np.random.default_rng(seed), findings)[0])[1].tobytes()


def form(files):
    """From (name, bytes) pairs, or a dictionary of them."""
    return [("files", pair) for pair in (files.items() if isinstance(files, dict) else files)]


def tree(folder):
    """A folder's files, named as a browser names them."""
    files = sorted(path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder.parent).as_posix(): path.read_bytes() for path in files}


def until(condition):
    for _ in range(6000):
        if outcome := condition():
            return outcome
        time.sleep(0.02)
    raise TimeoutError


def scored(client):
    """The worklist's lines, once none is waiting."""

    def done():
        cases = client.get("/api/viewer/cases").json()["cases"]
        return all(case["status"] != "waiting" for case in cases) and [cases]

    return until(done)[0]


def added(client, files):
    ids = client.post("/api/viewer/cases", files=form(files)).raise_for_status().json()["ids"]
    scored(client)
    return ids


class Planted(Model):
    """Every film has a Spot three quarters across and a quarter down, and every scan the same nodules."""

    def __init__(self, file, neighbour):
        self.file, self.neighbour = file, neighbour

    def examine_image(self, path, image, boxes, force):
        heat = self._heat(image)
        findings = [Finding("Spot", 0.8, 0.25, True, True, heat, heat.boxes())]
        similar = [SimilarCase("Spot", 0.93, str(self.neighbour)), SimilarCase("<i>Hole</i>", 0.71)]
        return Result(path, "ok", self.name, image.width, image.height, findings, similar=similar)

    def examine_volume(self, path, volume, boxes, force):
        findings = [Finding("nodule", 0.9, 0.5, True, True, self._heat(volume), NODULES, slice=3)]
        outlines = [Outline([(5, 3), (6, 3), (6, 4), (5, 4)], 3)]
        size = volume.width, volume.height
        return Result(path, "ok", self.name, *size, findings, slices=len(volume.hu), outlines=outlines)

    def _heat(self, image):
        side = max(image.width, image.height)
        view = Rect((image.width - side) / 2, (image.height - side) / 2, side, side)
        y, x = (np.mgrid[:32, :32] + 0.5) * side / 32
        away = np.hypot(view.x + x - 0.75 * image.width, view.y + y - 0.25 * image.height)
        return HeatMap(np.exp(-((16 * away / side) ** 2)).astype(np.float32), view, image.width, image.height)
