"""Plots of a study, as SVG."""

import math
import textwrap
import warnings

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pleura.reports.plots import BLUE, GREY, ORANGE, STYLE, svg_of
from pleura.reports.study import Panel, Plot

COLOURS = (BLUE, ORANGE, "#2a9168", "#8a56b5", "#b8900f", "#c2407e", "#5d6877")
WIDTH = 12  # inches
LONGEST_LABEL = 44


def draw(plot: Plot) -> bytes:
    columns = min(len(plot.panels), 5 if plot.curves else 3)
    rows = math.ceil(len(plot.panels) / columns)
    dots = max(len(panel.labels) * (0.16 + 0.09 * len(panel.series)) for panel in plot.panels)
    size = (
        min(WIDTH, (4 if plot.curves else 6.5) * columns),
        rows * (2.9 if plot.curves else 0.8 + dots) + 0.2,
    )
    one_list = not plot.curves and all(panel.labels == plot.panels[0].labels for panel in plot.panels)
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser's fonts draw the text
        figure = Figure(size, layout="constrained")
        grid = figure.subplots(rows, columns, sharey=bool(plot.curves) or one_list, squeeze=False)
        for axes, panel in zip(grid.flat, plot.panels, strict=False):
            (_curves if plot.curves else _dots)(axes, panel)
            axes.set_title(_short(panel.title))
        for axes in grid.flat[len(plot.panels) :]:
            axes.remove()
        grid[0, 0].set_ylabel(plot.curves)
        if len(names := plot.panels[0].series) > 1:
            legend = grid[0, 0].containers, list(map(_short, names))
            figure.legend(*legend, loc="outside upper center", ncols=min(len(names), 4), frameon=False)
        return svg_of(figure)


def _curves(axes: Axes, panel: Panel) -> None:
    for number, (values, errors, shift) in enumerate(_series(panel)):
        places = np.arange(len(values)) + shift / 3
        axes.errorbar(places, values, errors, fmt="o-", color=_colour(number), markersize=3.5, elinewidth=0.8)
    axes.set_xticks(range(len(panel.labels)), panel.labels)
    axes.grid(axis="y", color=GREY, alpha=0.25)


def _dots(axes: Axes, panel: Panel) -> None:
    for number, (values, errors, shift) in enumerate(_series(panel)):
        places = np.arange(len(values)) + shift
        axes.errorbar(values, places, xerr=errors, fmt="o", color=_colour(number), markersize=4, elinewidth=1)
    if panel.reference is not None:
        axes.axvline(panel.reference, color=GREY, linestyle=":")
    axes.set_yticks(range(len(panel.labels)), list(map(_short, panel.labels)))
    axes.set_ylim(len(panel.labels) - 0.4, -0.6)
    axes.locator_params("x", nbins=6)
    axes.grid(axis="x", color=GREY, alpha=0.25)


def _series(panel: Panel) -> list[tuple[np.ndarray, np.ndarray, float]]:
    """Each one's values, the reach of its intervals, and a shift that keeps it clear of the others."""
    count, found = len(panel.series), []
    for number, estimates in enumerate(panel.series.values()):
        values, low, high = np.array(estimates, float).T
        found.append(
            (values, np.array([values - low, high - values]), 0.6 * (number - (count - 1) / 2) / count)
        )
    return found


def _colour(number: int) -> str:
    return COLOURS[number % len(COLOURS)]


def _short(text: str) -> str:
    lines = textwrap.wrap(text, LONGEST_LABEL, max_lines=2, placeholder="…")
    return "\n".join(lines)
