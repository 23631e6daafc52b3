"""`pleura train`."""

from pathlib import Path
from typing import Annotated

import typer

from pleura.cli.options import Blank, DataArgument, NewPatients, Rename, Uncertain, UncertainAs, pairs
from pleura.progress import say
from pleura.wording import NOTICE


def train(
    data: DataArgument,
    out: Annotated[
        Path, typer.Option(metavar="RUN", help="The folder for the model, split, metrics and report.")
    ],
    recipe: Annotated[
        str,
        typer.Option(
            help="auto, znet, deepchestgnn, deepchest-vgg19, deepchest-resnet152v2, deepchest-gru, "
            "deepchest-bigru or dgcnn."
        ),
    ] = "auto",
    settings: Annotated[
        list[str] | None,
        typer.Option(
            "--set", metavar="KEY=VALUE", help="Such as epochs, size, batch_size, lr, backbone or seed."
        ),
    ] = None,
    minutes: Annotated[
        float | None,
        typer.Option(metavar="M", help="The time that auto may take; short for --set minutes=M."),
    ] = None,
    start: Annotated[
        str | None,
        typer.Option(
            "--from",
            metavar="MODEL",
            help="Fine-tune this model: a bundled model's name, a model file or a run folder.",
        ),
    ] = None,
    new_patients: NewPatients = False,
    resume: Annotated[
        bool, typer.Option("--resume", help="Go on with the run in RUN from its last epoch, if there is one.")
    ] = False,
    as_published: Annotated[bool, typer.Option("--as-published", help="Take the paper's settings.")] = False,
    rename: Rename = None,
    uncertain: Uncertain = UncertainAs.mask,
    blank: Blank = None,
) -> None:
    """Split by patient, train, calibrate and test a model."""
    import pleura
    from pleura.cli.figures import print_evaluation

    if minutes is not None and (start or recipe != "auto"):
        raise pleura.PleuraError("--minutes is for the recipe auto. Shorten this run with --set epochs=N")
    run = pleura.train(
        data,
        out=out,
        recipe=recipe,
        settings=pairs(settings) | ({} if minutes is None else {"minutes": minutes}),
        start=start,
        new_patients=new_patients,
        resume=resume,
        as_published=as_published,
        rename=pairs(rename),
        uncertain=uncertain,
        blank=blank,
    )
    print_evaluation(run.metrics)
    say(f"{NOTICE}\nModel: {out / 'model.pleura'}\nReport: {out / 'report.html'}")
    raise typer.Exit(1 if run.metrics["skipped"] else 0)
