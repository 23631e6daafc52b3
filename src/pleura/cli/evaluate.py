"""`pleura evaluate`."""

from pathlib import Path
from typing import Annotated

import typer

from pleura.cli.options import Blank, DataArgument, FullPrecision, Rename, Uncertain, UncertainAs, pairs
from pleura.progress import say
from pleura.wording import NOTICE


def evaluate(
    model: Annotated[str, typer.Argument(help="A bundled model's name, a model file or a run folder.")],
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
    rename: Rename = None,
    uncertain: Uncertain = UncertainAs.mask,
    blank: Blank = None,
    full_precision: FullPrecision = False,
) -> None:
    """A model's figures, with intervals, on patients that it was not trained on."""
    import pleura
    from pleura.cli.figures import print_evaluation

    metrics = pleura.evaluate(
        pleura.load(model, full_precision=full_precision),
        data,
        out=out,
        split=split,
        new_patients=new_patients,
        rename=pairs(rename),
        uncertain=uncertain,
        blank=blank,
    ).metrics
    print_evaluation(metrics)
    say(NOTICE)
    say(f"Report: {out / 'report.html'}" if out else "--out DIR adds every interval, the plots and a report.")
    raise typer.Exit(1 if metrics["skipped"] else 0)
