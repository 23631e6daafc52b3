"""`pleura evaluate`."""

from pathlib import Path
from typing import Annotated

import typer

from pleura.cli.options import Blank, DataArgument, FullPrecision, Rename, Uncertain, UncertainAs, pairs
from pleura.progress import say
from pleura.wording import NOTICE


def evaluate(
    model: Annotated[
        str,
        typer.Argument(
            help="A bundled model's name, a model file, a run folder, or a CSV of any tool's scores."
        ),
    ],
    data: DataArgument,
    out: Annotated[
        Path | None, typer.Option(help="Also write metrics.json, plots and report.html here.")
    ] = None,
    split: Annotated[
        str | None,
        typer.Option(help="train, val, test or all.", show_default="the data's test split, or else all"),
    ] = None,
    new_patients: Annotated[
        bool,
        typer.Option("--new-patients", help="The ids are from another site: equal ids are different people."),
    ] = False,
    threshold: Annotated[
        float | None,
        typer.Option(
            help="For a CSV: the score from which a finding is positive.",
            show_default="its own calls, or else 0.5",
        ),
    ] = None,
    gallery: Annotated[
        bool, typer.Option(help="Show the worst errors in the report, which then holds patients' images.")
    ] = True,
    rename: Rename = None,
    uncertain: Uncertain = UncertainAs.mask,
    blank: Blank = None,
    full_precision: FullPrecision = False,
) -> None:
    """A model's figures, with intervals, on patients that it was not trained on."""
    import pleura
    from pleura.cli.figures import print_evaluation
    from pleura.jobs.evaluate import is_table

    metrics = pleura.evaluate(
        model if is_table(model) else pleura.load(model, full_precision=full_precision),
        data,
        out=out,
        split=split,
        new_patients=new_patients,
        rename=pairs(rename),
        uncertain=uncertain,
        blank=blank,
        threshold=threshold,
        gallery=gallery,
    ).metrics
    print_evaluation(metrics)
    say(NOTICE)
    say(f"Report: {out / 'report.html'}" if out else "--out DIR adds every interval, the plots and a report.")
    table = metrics.get("table", {})
    raise typer.Exit(1 if metrics["skipped"] or table.get("blank") else 0)
