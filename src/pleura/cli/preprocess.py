"""`pleura preprocess`."""

from pathlib import Path
from typing import Annotated

import typer

from pleura.cli.options import pairs
from pleura.progress import say


def preprocess(
    paths: Annotated[list[str], typer.Argument(metavar="PATH...", help="Image files, and folders of them.")],
    out: Annotated[
        Path, typer.Option(metavar="DIR", help="The folder for the images, sheets and report.html.")
    ],
    settings: Annotated[
        list[str] | None,
        typer.Option(
            "--set", metavar="KEY=VALUE", help="size, margin, remove_text, denoise, clahe or colours."
        ),
    ] = None,
    model: Annotated[
        str | None,
        typer.Option(help="Replay this model's chain.", show_default="DeepChestGNN's, as published"),
    ] = None,
) -> None:
    """Remove text, denoise, equalise and colour images, and show each step."""
    from pleura.jobs.preprocess import preprocess

    results = preprocess(paths, out=out, settings=pairs(settings), model=model)
    unreadable = sum(result.image is None for result in results)
    say(f"{len(results) - unreadable:,} processed, {unreadable:,} unreadable.\nReport: {out / 'report.html'}")
    raise typer.Exit(1 if unreadable else 0)
