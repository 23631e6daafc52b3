"""Plots of an evaluation, as SVG."""

import io
import math
import warnings
from collections.abc import Callable
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray

from pleura.evaluation.scoring import Evaluation

BLUE, GREY, ORANGE = "#1f6fb2", "#98a2af", "#d9601a"
STYLE: dict[Any, Any] = {
    "font.size": 8.5,
    "font.family": "sans-serif",
    "axes.titlesize": 9,
    "axes.edgecolor": GREY,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "pleura",  # so that the same figures give the same file
    "text.parse_math": False,
}
COLUMNS = 7
CURVES = {
    "loss": "Loss",
    "auroc": "Mean AUROC",
    "precision": "Mean precision",
    "recall": "Mean recall",
    "accuracy": "Accuracy",
}
Array = NDArray[Any]
Panel = Callable[[Axes, Array, Array, dict[str, Any]], str]
"""Draws one class from its labels, probabilities and figures. Returns a line for its title."""


def evaluation_plots(evaluation: Evaluation, card: dict[str, Any] | None) -> dict[str, bytes]:
    """By name. With a card, its training curves too."""
    metrics, scores = evaluation.metrics, evaluation.scores
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser's fonts draw the text
        figures = {
            "roc": _panels(evaluation, _roc, "1 - specificity", "Sensitivity"),
            "precision-recall": _panels(evaluation, _precision_recall, "Recall", "Precision"),
        }
        if scores.calibrated:
            figures["reliability"] = _panels(evaluation, _reliability, "Probability given", "Share positive")
        if "one_label" in metrics:
            figures["confusion"] = _one_label_confusion(metrics)
        elif scores.decided:
            figures["confusion"] = _panels(evaluation, _confusion, "Called", "Label")
        if metrics["subgroups"] and metrics["mean"]["classes"]:
            figures["subgroups"] = _subgroups(metrics)
        if card and card.get("history"):
            figures["training"] = _training(card["history"], card["epoch"])
        if card and "graph" in card:
            figures["graph-training"] = _training(card["graph"]["history"], card["graph"]["epoch"])
        for number, part in enumerate(metrics["subgroups"].get("modality", {}).values(), 1):
            if "one_label" in part:
                figures[f"confusion-modality-{number}"] = _one_label_confusion(part)
        return {name: svg_of(figure) for name, figure in figures.items()}


def _panels(evaluation: Evaluation, panel: Panel, x_label: str, y_label: str) -> Figure:
    scores, figures = evaluation.scores, evaluation.metrics["classes"]
    shown = [
        index for index, name in enumerate(scores.classes) if figures[name]["auroc"]["value"] is not None
    ]
    columns, rows = min(len(shown), COLUMNS) or 1, math.ceil(len(shown) / COLUMNS) or 1
    width, height = 1.75 * columns + 0.7, 2.0 * rows + 0.4
    figure = Figure((width, height))
    figure.subplots_adjust(0.7 / width, 0.55 / height, 1 - 0.12 / width, 1 - 0.4 / height, 0.3, 0.55)
    for place, index in enumerate(shown, 1):
        axes, name = figure.add_subplot(rows, columns, place), scores.classes[index]
        known = ~np.isnan(scores.labels[:, index])
        caption = panel(axes, scores.labels[known, index], scores.probabilities[known, index], figures[name])
        axes.set_title(f"{name}\n{caption}", color="black" if scores.reliable[index] else GREY)
    figure.supxlabel(x_label, fontsize=9)
    figure.supylabel(y_label, fontsize=9, x=0.05 / width)
    return figure


def _called(labels: Array, probabilities: Array) -> tuple[Array, Array]:
    """The true and the false positives at each corner of the curves, from the highest threshold down."""
    rank = np.unique(-probabilities, return_inverse=True)[1]
    true, false = np.bincount(rank, labels), np.bincount(rank, 1 - labels)
    corners = (true > 0) | np.append(true[1:] > 0, True)
    return true.cumsum()[corners], false.cumsum()[corners]


def _roc(axes: Axes, labels: Array, probabilities: Array, figures: dict[str, Any]) -> str:
    true, false = _called(labels, probabilities)
    axes.plot(np.append(0, false / false[-1]), np.append(0, true / true[-1]), color=BLUE)
    _frame(axes, reference=(0, 1))
    if figures["reliable"] and figures["confusion"]:
        axes.plot(1 - figures["specificity"]["value"], figures["sensitivity"]["value"], "o", color=ORANGE)
    return f"AUROC {figures['auroc']['value']:.2f}"


def _precision_recall(axes: Axes, labels: Array, probabilities: Array, figures: dict[str, Any]) -> str:
    true, false = _called(labels, probabilities)
    precision = true / (true + false)
    axes.step(np.append(0, true / true[-1]), np.append(precision[0], precision), where="pre", color=BLUE)
    _frame(axes, reference=(labels.mean(), labels.mean()))
    if figures["precision"]["value"] is not None:
        axes.plot(figures["sensitivity"]["value"], figures["precision"]["value"], "o", color=ORANGE)
    return f"AP {figures['average_precision']['value']:.2f}"


def _reliability(axes: Axes, labels: Array, probabilities: Array, figures: dict[str, Any]) -> str:
    groups = np.array_split(probabilities.argsort(), min(max(len(labels) // 100, 4), 10, len(labels)))
    points = np.array([(probabilities[rows].mean(), labels[rows].mean()) for rows in groups])
    axes.plot(*points.T, "o-", color=BLUE, markersize=3)
    top = math.ceil(points.max() * 10) / 10
    _frame(axes, reference=(0, top), top=top)
    return f"error {figures['calibration_error']['value']:.3f}"


def _confusion(axes: Axes, labels: Array, probabilities: Array, figures: dict[str, Any]) -> str:
    counts = figures["confusion"]
    _matrix(axes, [[counts["tp"], counts["fn"]], [counts["fp"], counts["tn"]]], ["yes", "no"], ["yes", "no"])
    return f"F1 {figures['f1']['value']:.2f}" if figures["reliable"] else "not assessed"


def _one_label_confusion(metrics: dict[str, Any]) -> Figure:
    names, counts = list(metrics["classes"]), np.array(metrics["one_label"]["confusion"])
    calls = [*names, "no call"] if counts[:, -1].any() else names
    figure = Figure((2.4 + 0.5 * len(calls), 2.2 + 0.5 * len(names)), layout="constrained")
    axes = figure.add_subplot(xlabel="Called", ylabel="Label")
    _matrix(axes, counts[:, : len(calls)], names, calls)
    axes.set_xticklabels(calls, rotation=40, horizontalalignment="right")
    return figure


def _subgroups(metrics: dict[str, Any]) -> Figure:
    """A forest plot: each subgroup's means and their intervals, against those of all."""
    panels = [("mean", "auroc"), ("mean_assessed", "sensitivity"), ("mean_assessed", "specificity")]
    panels = [(means, key) for means, key in panels if metrics[means][key]["value"] is not None]
    rows = [
        (f"{kind.capitalize()} {name[:40]} ({part['images']:,})", part)
        for kind, parts in metrics["subgroups"].items()
        for name, part in parts.items()
    ]
    figure = Figure((2 + 3 * len(panels), 0.8 + 0.24 * len(rows)), layout="constrained")
    [row_of_axes] = figure.subplots(1, len(panels), sharey=True, squeeze=False)
    for axes, (means, key) in zip(row_of_axes, panels, strict=True):
        values, lows, highs = np.array([list(part[means][key].values()) for _, part in rows], float).T
        axes.axvline(metrics[means][key]["value"], color=GREY, linestyle=":")
        axes.hlines(range(len(rows)), lows, highs, color=BLUE)
        axes.plot(values, range(len(rows)), "o", color=BLUE, markersize=4)
        for end in np.cumsum([len(parts) for parts in metrics["subgroups"].values()])[:-1]:
            axes.axhline(end - 0.5, color=GREY, linewidth=0.4)
        axes.set(title=f"Mean {'AUROC' if key == 'auroc' else key}", ylim=(len(rows) - 0.5, -0.5))
    row_of_axes[0].set_yticks(range(len(rows)), [label for label, _ in rows])
    return figure


def _training(history: list[dict[str, float]], kept: int) -> Figure:
    panels = {title: {"training": key, "validation": f"validation_{key}"} for key, title in CURVES.items()}
    panels["Loss after calibration"] = {"validation": "calibrated_loss"}
    figure = Figure((12, 5), layout="constrained")
    numbers = [epoch["number"] for epoch in history]
    for axes, (title, curves) in zip(figure.subplots(2, 3).flat, panels.items(), strict=True):
        for label, key in curves.items():
            colour = BLUE if label == "training" else ORANGE
            axes.plot(numbers, [epoch[key] for epoch in history], ".-", color=colour, label=label)
        axes.axvline(kept, color=GREY, linestyle=":", label="epoch kept")
        axes.set(title=title, xlabel="Epoch")
        axes.locator_params("x", integer=True)
        axes.legend(frameon=False)
    return figure


def _matrix(axes: Axes, cells: Any, rows: list[str], columns: list[str]) -> None:
    """Shaded by each count's share of its row."""
    counts = np.array(cells)
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    axes.pcolormesh(range(len(columns)), range(len(rows)), shares, cmap="Blues", vmin=0, vmax=1)
    axes.invert_yaxis()
    axes.set_xticks(range(len(columns)), columns)
    axes.set_yticks(range(len(rows)), rows)
    for (row, column), count in np.ndenumerate(counts):
        colour = "white" if shares[row, column] > 0.6 else "black"
        axes.text(
            column, row, f"{count:,}", color=colour, horizontalalignment="center", verticalalignment="center"
        )


def _frame(axes: Axes, reference: tuple[float, float], top: float = 1) -> None:
    axes.plot((0, top), reference, ":", color=GREY, linewidth=1)
    ticks, limits = [0, top / 2, top], (-0.03 * top, 1.03 * top)
    axes.set(xlim=limits, ylim=limits, xticks=ticks, yticks=ticks)


def svg_of(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="svg", metadata={"Date": None, "Creator": None})
    return buffer.getvalue()
