"""Where each finding's evidence usually lies, from labels alone. Boxes are sought there first."""

from dataclasses import replace

import numpy as np

from pleura.datasets.cache import Films
from pleura.datasets.manifest import evenly
from pleura.engine import workers
from pleura.imaging.canvas import Canvas
from pleura.inference.box_rules import PART, BoxRule, BoxRules, Grid, smoothed
from pleura.inference.guard import Pose
from pleura.inference.model import Model
from pleura.inference.model_file import ModelFile
from pleura.parallel import thread_map
from pleura.progress import track

MOST_IMAGES = 3000
BLUR = 0.075
FLOOR = 0.1  # so that strong evidence is boxed anywhere
UNFITTED = BoxRule(blur=0.03, level=0.6)  # a fine map breaks into specks at Z-Net's levels


def with_focus(model: Model, films: Films, *, mirrored: bool) -> ModelFile:
    """Its file with a focus and a plain rule for every class. The films have the model's classes."""
    rows = evenly(len(films), MOST_IMAGES)

    def maps_of(canvas: Canvas) -> list[Grid]:
        return [heatmap.values for heatmap in model.reading("", canvas, Pose()).heatmaps]

    maps = np.array([*track(thread_map(maps_of, films.canvases(rows), workers()), "Focusing", len(rows))])
    grids = focus_of(maps, films.manifest.labels[rows], mirrored=mirrored).astype(float).round(2).tolist()
    rules = BoxRules(dict.fromkeys(model.classes, UNFITTED), dict(zip(model.classes, grids, strict=True)))
    return replace(model.file, parts=model.file.parts | {PART: rules.to_bytes()})


def focus_of(maps: Grid, labels: Grid, *, mirrored: bool) -> Grid:
    """Each class's own excess of heat in its positive images, plus that of all classes, which is steadier."""
    ill, well = ((labels == outcome).astype(np.float32) for outcome in (1, 0))
    excess = np.einsum("ic,icyx->cyx", ill / ill.sum(0).clip(1) - well / well.sum(0).clip(1), maps)
    if mirrored:
        excess += excess[..., ::-1].copy()
    own = np.array([smoothed(one, BLUR) for one in excess.astype(np.float32)]).clip(0)
    shared = np.tensordot(ill.sum(0), own, 1)
    return np.asarray(FLOOR + sum(one / one.max((-2, -1), keepdims=True).clip(1e-9) for one in (own, shared)))
