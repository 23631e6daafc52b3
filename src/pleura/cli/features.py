"""`pleura features`."""

from pathlib import Path
from typing import Annotated

import typer

from pleura.cli.options import data_output, pairs
from pleura.errors import PleuraError
from pleura.progress import say
from pleura.wording import count

EXAMPLES = 5
SETTINGS = "bin_count, bin_width, bin_start, aggregation, filter or families."


def features(
    data: Annotated[
        Path,
        typer.Argument(
            metavar="DATA",
            help="A table with a mask column, or one image, volume or DICOM series.",
            show_default=False,
        ),
    ],
    out: Annotated[Path | None, typer.Option(help="A new CSV file, in place of standard output.")] = None,
    mask: Annotated[Path | None, typer.Option(help="The mask of one image, volume or series.")] = None,
    label: Annotated[
        int | None, typer.Option(min=1, help="Measure only where the mask has this value.")
    ] = None,
    model: Annotated[str | None, typer.Option(help="A dgcnn model, whose segmenter draws the masks.")] = None,
    force: Annotated[
        bool,
        typer.Option("--force", help="With --model, also outline images that it refuses or calls normal."),
    ] = False,
    settings: Annotated[list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help=SETTINGS)] = None,
    compare_filters: Annotated[
        bool, typer.Option("--compare-filters", help="Instead, score the denoising filters by SSI and SMPI.")
    ] = False,
) -> None:
    """A table of radiomics features: first-order, shape, GLCM, GLRLM and HOG."""
    from pleura.jobs import features as job
    from pleura.reports.tables import row_writer

    if not compare_filters:
        table = job.features(
            data, mask=mask, model=model, force=force, label=label, settings=pairs(settings), out=out
        )
    elif mask or model or force or label or settings:
        raise PleuraError("--compare-filters works on whole images, and takes no option but --out.")
    else:
        table = job.compare_filters(data, out=out)
    if out:
        say(f"{count(len(table.rows), 'row')}: {out}")
    else:
        row_writer(data_output())(table.lines())
    for failure in table.failures[:EXAMPLES]:
        say(f"Failed: {failure}")
    if len(table.failures) > EXAMPLES:
        say(f"And {count(len(table.failures) - EXAMPLES, 'more failure')}.")
    raise typer.Exit(1 if table.failures else 0)
