"""Arguments and options that several commands share."""

import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated, TextIO

import typer

from pleura.errors import PleuraError


class UncertainAs(StrEnum):
    mask = "mask"
    negative = "negative"
    positive = "positive"


class BlankAs(StrEnum):
    mask = "mask"
    negative = "negative"


DataArgument = Annotated[
    list[Path],
    typer.Argument(
        metavar="DATA...",
        help="A label table, a folder of class folders, or a public data set. Several are pooled.",
        show_default=False,
    ),
]
ModelArgument = Annotated[str, typer.Argument(help="A bundled model's name, a model file or a run folder.")]
NewPatients = Annotated[
    bool,
    typer.Option("--new-patients", help="The ids are from another site: equal ids are different people."),
]
Rename = Annotated[
    list[str] | None,
    typer.Option(metavar="OLD=NEW", help="Rename or merge a class; an empty NEW drops it."),
]
Uncertain = Annotated[UncertainAs, typer.Option(help="What an uncertain label (-1) counts as.")]
Blank = Annotated[
    BlankAs | None,
    typer.Option(help="What a blank label counts as. By default, what the data's layout means by it."),
]
FullPrecision = Annotated[
    bool,
    typer.Option("--full-precision", help="Compute in float32, even where a faster precision is allowed."),
]


def data_output() -> TextIO:
    """Standard output for CSV and JSON: UTF-8 whatever the locale, with line ends as they are written."""
    sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace", newline="")  # type: ignore[union-attr]
    return sys.stdout


def pairs(assignments: list[str] | None) -> dict[str, str]:
    """`["a=1", "b=2"]` as a dictionary."""
    found = {}
    for assignment in assignments or []:
        key, equals, value = assignment.partition("=")
        if not equals:
            raise PleuraError(f"{assignment!r} needs the form NAME=VALUE")
        found[key.strip()] = value.strip()
    return found
