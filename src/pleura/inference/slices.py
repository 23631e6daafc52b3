"""One result for a CT series, from a model of single images."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from scipy.ndimage import uniform_filter1d

from pleura.classes import is_negative
from pleura.engine import workers
from pleura.imaging.image import Volume
from pleura.inference.decisions import Floats
from pleura.inference.guard import Pose
from pleura.inference.heatmaps import TIGHT, Box
from pleura.inference.results import Result, SliceBox
from pleura.parallel import thread_map
from pleura.progress import track

if TYPE_CHECKING:
    from pleura.inference.model import Boxes, Model, Reading

SLAB_MM = 10  # scores are averaged over this length, so that one odd slice decides nothing
LEAST_SHARE_KNOWN = 0.1


def examine_slices(model: "Model", path: str, volume: Volume, boxes: "Boxes", force: bool) -> Result:
    def read(index: int) -> "Reading | None":
        image = volume.slice(index)
        canvas = model.file.preprocessing(image)
        verdict = model.verdict(image, canvas)
        if verdict.refusal and not force:
            return None
        return model.reading(image, canvas, Pose() if force else verdict.pose)

    count = len(volume.hu)
    every = track(thread_map(read, range(count), workers()), "Slices", count)
    readings = {index: reading for index, reading in enumerate(every) if reading}
    result = Result(path, "refused", model.name, volume.width, volume.height, slices=count)
    if len(readings) < LEAST_SHARE_KNOWN * count:
        reason = f"Too few slices look like the model's training images: {len(readings)} of {count}."
        return replace(result, reason=reason)

    indices, logits = list(readings), np.array([reading.logits for reading in readings.values()], float)
    slabs = uniform_filter1d(logits, max(round(SLAB_MM / volume.spacing[0]), 1), axis=0, mode="nearest")
    by_slice = model.file.calibration.decide(logits).probabilities
    by_slab = model.file.calibration.decide(slabs).probabilities
    keys = [indices[place] for place in by_slab.argmax(axis=0)]
    whole = replace(
        readings[keys[0]],
        logits=_of_series(model, slabs, by_slab),
        heatmaps=[readings[key].heatmaps[column] for column, key in enumerate(keys)],
    )
    findings = [
        replace(
            finding,
            boxes=[
                _on_slice(box, volume, key)
                for box in finding.boxes
                if isinstance(box, Box) and box.level == TIGHT
            ],
            slice=key,
            slice_probabilities=list(map(dict(zip(indices, own.tolist(), strict=True)).get, range(count))),
        )
        for finding, key, own in zip(model.findings(whole, boxes), keys, by_slice.round(6).T, strict=True)
    ]
    outlines = [line._replace(slice=key) for key in sorted(set(keys)) for line in readings[key].outlines]
    note = (
        f"{len(readings)} of {count} slices were scored. The model's figures are of single images from "
        "its own data. On a whole series, or another scanner, it may call disease far more readily."
    )
    return replace(result, status="ok", findings=findings, outlines=outlines, note=note)


def _of_series(model: "Model", slabs: Floats, probabilities: Floats) -> Floats:
    """Disease need show in one slab only, whereas a normal series is normal throughout."""
    if not model.file.calibration.exclusive:
        return np.asarray(slabs.max(axis=0))
    if normal := [column for column, name in enumerate(model.classes) if is_negative(name)]:
        return np.asarray(slabs[probabilities[:, normal].sum(axis=1).argmin()])
    return np.asarray(slabs.mean(axis=0))


def _on_slice(box: Box, volume: Volume, index: int) -> SliceBox:
    x, y, z = (
        volume.position(index, box.y + (box.height - 1) / 2, box.x + (box.width - 1) / 2).round(1).tolist()
    )
    diameter = max(box.height * volume.spacing[1], box.width * volume.spacing[2])
    return SliceBox(box.x, box.y, box.width, box.height, box.score, index, z, round(diameter, 1), (x, y, z))
