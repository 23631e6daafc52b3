"""A model's figures on the terminal."""

from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table

from pleura.wording import LEADS, compared_figures, count, figure, interval, population, verdicts

HEADS = {
    "average_precision": "AP",
    "sensitivity": "Sens",
    "specificity": "Spec",
    "precision": "Prec",
    "npv": "NPV",
    "f1": "F1",
    "mcc": "MCC",
    "accuracy": "Acc",
    "calibration_error": "ECE",
}
WIDE_ENOUGH = 104
ON_NARROW_TERMINALS = ("average_precision", "sensitivity", "specificity", "precision")


def console() -> Console:
    """Names from users' data stay text, and piped output is not folded."""
    plain = Console(markup=False, highlight=False, emoji=False)
    if not plain.is_terminal:
        plain.width = 160
    return plain


def print_evaluation(metrics: dict[str, Any]) -> None:
    console().print("\n".join(population(metrics)))
    print_figures(metrics)


def print_figures(metrics: dict[str, Any]) -> None:
    terminal = console()
    shown = list(HEADS if terminal.width >= WIDE_ENOUGH else ON_NARROW_TERMINALS)
    if "table" in metrics:  # such scores may have no calls, or be no probabilities
        shown = [metric for metric in shown if metrics["mean"][metric]["value"] is not None]
    table = _table("Class", "Cases", "AUROC (95%)", *(HEADS[metric] for metric in shown))

    def add(name: str, cases: str, figures: dict[str, Any], style: str) -> None:
        values = (figure(figures[metric]["value"], 2) for metric in shown)
        table.add_row(name, cases, _with_interval(figures["auroc"]), *values, style=style)

    for name, figures in metrics["classes"].items():
        reliable = figures["reliable"]
        add(
            name if reliable else f"{name} *", f"{figures['positives']:,}", figures, "" if reliable else "dim"
        )
    table.add_section()
    add(f"Mean of {metrics['mean']['classes']}", "", metrics["mean"], "bold")
    if not all(figures["reliable"] for figures in metrics["classes"].values()):
        if assessed := metrics["mean_assessed"]["classes"]:
            add(f"Mean of {assessed} assessed", "", metrics["mean_assessed"], "bold")
        table.caption = "* Not assessed: never called positive."
    terminal.print("", table, "")

    if one_label := metrics.get("one_label"):
        terminal.print(f"Classed rightly: {_with_interval(one_label['accuracy'])}")
        terminal.print(f"Balanced accuracy: {_with_interval(one_label['balanced_accuracy'])}")
    if outlines := metrics.get("outlines"):
        from pleura.evaluation.outlines import outline_summary

        terminal.print(outline_summary(outlines))
    if comparison := metrics.get("comparison"):
        terminal.print("", _comparison_table(comparison, terminal.width), "", *verdicts(comparison), sep="\n")
    if subgroups := metrics.get("subgroups"):
        terminal.print("", _subgroup_table(subgroups), "")
    for shortcut in metrics.get("shortcuts", []):
        terminal.print(f"On the test split: {shortcut['summary']}")
    if boxes := metrics.get("boxes"):
        terminal.print("", _box_table(boxes), "")


def _comparison_table(comparison: dict[str, Any], width: int) -> Table:
    shown = compared_figures(comparison)
    if width < WIDE_ENOUGH:
        shown = {key: name for key, name in shown.items() if key in LEADS}
    table = _table("Method", *shown.values())
    for name, figures in [("The model", comparison["model"]), *comparison["rivals"].items()]:
        cells = (
            _with_interval(figures[key]) if key in LEADS else figure(figures[key]["value"]) for key in shown
        )
        table.add_row(name, *cells)
    return table


def _subgroup_table(subgroups: dict[str, dict[str, Any]]) -> Table:
    one_label = all("one_label" in part for parts in subgroups.values() for part in parts.values())
    heads = ["Images", "Classes", "Mean AUROC (95%)", *["Balanced accuracy"] * one_label]
    table = _table("Subgroup", *heads)
    for kind, parts in subgroups.items():
        for name, part in parts.items():
            counts = f"{part['images']:,}", str(part["mean"]["classes"])
            accuracy = [_with_interval(part["one_label"]["balanced_accuracy"])] if one_label else []
            auroc = _with_interval(part["mean"]["auroc"])
            table.add_row(f"{kind.capitalize()} {name}", *counts, auroc, *accuracy)
    return table


def _box_table(boxes: dict[str, Any]) -> Table:
    columns = [
        boxes[measure][threshold] for measure in ("iou", "iobb") for threshold in ("0.1", "0.3", "0.5")
    ]
    table = _table(
        f"Boxes, {count(sum(boxes['cases'].values()), 'case')}",
        "IoU 0.1",
        "0.3",
        "0.5",
        "IoBB 0.1",
        "0.3",
        "0.5",
    )
    rows = {
        "top_box": "Top box hits",
        "fixed_box": "Fixed box hits",
        "any_box": "Any box hits",
        "false_boxes": "False boxes a case",
    }
    for key, name in rows.items():
        table.add_row(name, *(figure(column[key]["mean"]["value"], 2) for column in columns))
    return table


def _table(first: str, *numbers: str) -> Table:
    table = Table(
        first, box=box.SIMPLE, show_edge=False, pad_edge=False, caption_justify="left", collapse_padding=True
    )
    for head in numbers:
        table.add_column(head, justify="right", no_wrap=True)
    return table


def _with_interval(estimate: dict[str, Any]) -> str:
    return "-" if estimate["value"] is None else f"{figure(estimate['value'])} ({interval(estimate)})"
