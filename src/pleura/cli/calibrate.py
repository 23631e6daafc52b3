"""`pleura calibrate`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from pleura.cli.options import (
    Blank,
    DataArgument,
    ModelArgument,
    NewPatients,
    Rename,
    Uncertain,
    UncertainAs,
    pairs,
)
from pleura.progress import say
from pleura.wording import NOTICE, count, figure

CHANGES = {"calibration_error": "ECE", "sensitivity": "Sens", "specificity": "Spec", "f1": "F1"}


def calibrate(
    model: ModelArgument,
    data: DataArgument,
    out: Annotated[Path, typer.Option(metavar="M.pleura", help="The new model file.")],
    threshold: Annotated[
        str | None,
        typer.Option(metavar="f1|youden", help="What thresholds aim at.", show_default="as in training"),
    ] = None,
    boxes: Annotated[
        bool, typer.Option("--boxes", help="Instead, fit how maps become boxes, on the boxes of DATA.")
    ] = False,
    new_patients: NewPatients = False,
    rename: Rename = None,
    uncertain: Uncertain = UncertainAs.mask,
    blank: Blank = None,
) -> None:
    """Refit a model's probabilities and thresholds to your own labelled images."""
    import pleura

    shared: dict[str, Any] = {"out": out, "new_patients": new_patients, "rename": pairs(rename)}
    if boxes and threshold:
        raise pleura.PleuraError("--boxes leaves the thresholds as they are, so it takes no --threshold")
    if boxes:
        calibrated = pleura.calibrate_boxes(model, data, **shared)
        _print_boxes(calibrated.metrics, calibrated.model.card["limits"][-1])
    else:
        calibrated = pleura.calibrate(
            model, data, threshold=threshold, uncertain=uncertain, blank=blank, **shared
        )
        _print_changes(calibrated.metrics, calibrated.model.card["limits"][0])
    if skipped := calibrated.metrics["skipped"]:
        say(f"Skipped: {count(len(skipped), 'image')}. The first: {skipped[0]['reason']}")
    say(f"{NOTICE}\nModel: {out}")
    raise typer.Exit(1 if skipped else 0)


def _print_boxes(metrics: dict[str, Any], summary: str) -> None:
    from pleura.cli.figures import _box_table, console

    before, after = (_box_table(metrics[when]) for when in ("before", "after"))
    console().print(summary, "", "Before", before, "", "After", after, "", sep="\n")


def _print_changes(metrics: dict[str, Any], summary: str) -> None:
    from pleura.cli.figures import _table, console

    before, after = metrics["before"], metrics["after"]
    table = _table("Before > after", "Cases", "AUROC", *CHANGES.values())

    def add(name: str, cases: str, old: dict[str, Any], new: dict[str, Any], style: str) -> None:
        auroc, *changes = (
            [figure(one[key]["value"], 2) for one in (old, new)] for key in ("auroc", *CHANGES)
        )
        table.add_row(name, cases, *map(" > ".join, [dict.fromkeys(auroc), *changes]), style=style)

    for name, new in after["classes"].items():
        marked = name if new["reliable"] else f"{name} *"
        style = "" if name in metrics["refitted"] else "dim"
        add(marked, f"{new['positives']:,}", before["classes"][name], new, style)
    table.add_section()
    add(f"Mean of {after['mean']['classes']}", "", before["mean"], after["mean"], "bold")
    if not all(new["reliable"] for new in after["classes"].values()):
        table.caption = "* Not assessed: never called positive."
    console().print(summary, "", table, "", sep="\n")
    if lost := [
        name
        for name, old in before["classes"].items()
        if old["reliable"] > after["classes"][name]["reliable"]
    ]:
        say(f"No longer assessed, as these images cannot show the model to beat chance: {', '.join(lost)}.")
