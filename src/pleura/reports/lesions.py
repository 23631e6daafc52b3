"""The plots of a lesion model's report: how selection converged, and outlines on their images."""

from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from pleura.evaluation.outlines import mask_of, overlaps
from pleura.evaluation.scoring import Evaluation
from pleura.imaging.reader import read_image
from pleura.radiomics.segmentation import contours
from pleura.reports.overlays import film_picture
from pleura.reports.plots import BLUE, GREY, ORANGE, STYLE, svg_of

ROWS, COLUMNS = 2, 6
PICTURE_SIDE = 256
FOUND, MARKED = "#ff9a2e", "#35c8ff"


def lesion_plots(card: dict[str, Any], evaluation: Evaluation) -> dict[str, bytes]:
    with matplotlib.rc_context(STYLE):
        figures = {"outlines": _outlines(evaluation)}
        if curves := card["selection"]["convergence"]:
            figures["convergence"] = _convergence(curves)
        return {name: svg_of(figure) for name, figure in figures.items()}


def _convergence(curves: dict[str, list[tuple[int, float]]]) -> Figure:
    figure = Figure((6, 2.8), layout="constrained")
    axes = figure.add_subplot(xlabel="Subsets tried", ylabel="Best fitness", xscale="log")
    axes.xaxis.set_major_formatter("{x:,.0f}")
    for (method, points), colour in zip(curves.items(), (BLUE, ORANGE, GREY), strict=False):
        axes.step(*np.transpose(points), where="post", color=colour, label=method.upper())
    axes.legend(frameon=False)
    return figure


def _outlines(evaluation: Evaluation) -> Figure:
    """Images at even steps from the worst Dice to the best, or through the data where it has no masks."""
    manifest, outlines = evaluation.manifest, evaluation.outlines
    dice = np.full(len(manifest), np.nan)
    if "mask" in manifest.details:
        dice[:] = [one.dice for one in overlaps(manifest, outlines)]
    order = np.argsort(dice, kind="stable")[: np.isfinite(dice).sum() or None]
    shown = order[np.unique(np.linspace(0, len(order) - 1, ROWS * COLUMNS).round().astype(int))]
    labels = list(manifest.take(shown).label_texts())
    figure = Figure((2 * COLUMNS, 2.15 * ROWS))
    figure.subplots_adjust(0, 0, 1, 0.95, 0.03, 0.12)
    for place, (row, label) in enumerate(zip(shown, labels, strict=True), 1):
        axes, image = figure.add_subplot(ROWS, COLUMNS, place), read_image(manifest.paths[row])
        edges = (-0.5, image.width - 0.5, image.height - 0.5, -0.5)
        axes.imshow(film_picture(image, PICTURE_SIDE), "gray", extent=edges, interpolation="none")
        drawn: list[tuple[Any, str]] = [(outline.points, FOUND) for outline in outlines[row]]
        if marked := np.isfinite(dice[row]):
            drawn[:0] = [(points, MARKED) for points in contours(mask_of(manifest, row))]
        for points, colour in drawn:
            axes.fill(*np.transpose(points), fill=False, color=colour, linewidth=1)
        axes.set_title(label + (f", Dice {dice[row]:.2f}" if marked else ""), pad=3)
        axes.set_axis_off()
    return figure
