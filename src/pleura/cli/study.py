"""`pleura study`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from pleura.cli.options import Blank, DataArgument, Rename, Uncertain, UncertainAs, pairs
from pleura.errors import PleuraError
from pleura.progress import say
from pleura.wording import NOTICE

if TYPE_CHECKING:
    from pleura.reports.study import Study

study = typer.Typer(
    no_args_is_help=True, help="Cross-validate, ablate, add noise, compare, or measure a leak."
)

Out = Annotated[
    Path,
    typer.Option(metavar="DIR", help="The folder for the table and report. A stopped study goes on there."),
]
RecipeName = Annotated[str, typer.Option(help="Any recipe of `pleura train`.")]
Settings = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="A setting for every trial, as in `train`."),
]
AsPublished = Annotated[bool, typer.Option("--as-published", help="Take the paper's settings.")]
Split = Annotated[
    str | None,
    typer.Option(
        help="For model files: train, val, test or all.", show_default="the test split, or else all"
    ),
]
NewPatients = Annotated[
    bool,
    typer.Option("--new-patients", help="The ids are from another site: equal ids are different people."),
]
A_MODEL = "A bundled model's name, a model file or a run folder."


@study.command()
def cv(
    data: DataArgument,
    out: Out,
    folds: Annotated[str, typer.Option(metavar="K[,K...]", help="The number of folds, or several.")] = "5",
    recipe: RecipeName = "auto",
    settings: Settings = None,
    as_published: AsPublished = False,
    rename: Rename = None,
    uncertain: Uncertain = UncertainAs.mask,
    blank: Blank = None,
) -> None:
    """Cross-validate a recipe, in folds by patient."""
    from pleura import studies

    if not all(count.isdecimal() for count in _values(folds)):
        raise PleuraError(f"--folds takes whole numbers, such as 5 or 3,5,10, not {folds!r}")
    shared = _shared(out, settings, as_published, rename, uncertain, blank)
    _present(studies.cv(data, folds=map(int, _values(folds)), recipe=recipe, **shared))


@study.command()
def ablate(
    data: DataArgument,
    out: Out,
    vary: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY=A,B,...", help="Values to try. For deepchestgnn, by default its paper's."),
    ] = None,
    grid: Annotated[
        bool, typer.Option("--grid", help="Try every combination, not one setting at a time.")
    ] = False,
    by: Annotated[
        str,
        typer.Option(
            help="The validation figure that chooses: auroc, average_precision, balanced_accuracy or f1."
        ),
    ] = "auroc",
    recipe: RecipeName = "auto",
    settings: Settings = None,
    as_published: AsPublished = False,
    rename: Rename = None,
    uncertain: Uncertain = UncertainAs.mask,
    blank: Blank = None,
) -> None:
    """Vary settings, choose on validation patients, and test the winner."""
    from pleura import studies

    shared = _shared(out, settings, as_published, rename, uncertain, blank)
    _present(studies.ablate(data, vary=_lists(vary or []), grid=grid, by=by, recipe=recipe, **shared))


@study.command()
def noise(
    data: DataArgument,
    out: Out,
    model: Annotated[str | None, typer.Option(help=A_MODEL)] = None,
    recipe: Annotated[
        str | None, typer.Option(help="Or a recipe, to train with and without the chain.")
    ] = None,
    damage: Annotated[
        list[str] | None,
        typer.Option(
            metavar="KIND[=A,B,...]",
            help="gaussian, salt-and-pepper, jpeg, contrast or rotation, with its strengths.",
            show_default="all five",
        ),
    ] = None,
    settings: Settings = None,
    as_published: AsPublished = False,
    split: Split = None,
    new_patients: NewPatients = False,
    rename: Rename = None,
    uncertain: Uncertain = UncertainAs.mask,
    blank: Blank = None,
) -> None:
    """Spoil the test images at rising strengths, with the image chain on and off."""
    from pleura import studies

    strengths: Any = _lists([one if "=" in one else f"{one}=" for one in damage or []])
    shared = _shared(out, settings, as_published, rename, uncertain, blank)
    shared |= {"split": split, "new_patients": new_patients}
    _present(studies.noise(data, model=model, recipe=recipe, damage=strengths, **shared))


@study.command()
def compare(
    data: DataArgument,
    out: Out,
    model: Annotated[list[str] | None, typer.Option(help=f"{A_MODEL} Repeat it for more.")] = None,
    recipe: Annotated[list[str] | None, typer.Option(help="A recipe to train. Repeat it for more.")] = None,
    backbone: Annotated[list[str] | None, typer.Option(help="Train each recipe with each of these.")] = None,
    settings: Settings = None,
    as_published: AsPublished = False,
    split: Split = None,
    new_patients: NewPatients = False,
    rename: Rename = None,
    uncertain: Uncertain = UncertainAs.mask,
    blank: Blank = None,
) -> None:
    """Set models, recipes or backbones against the first, on patients that none of them saw."""
    from pleura import studies

    shared = _shared(out, settings, as_published, rename, uncertain, blank)
    shared |= {"split": split, "new_patients": new_patients}
    _present(
        studies.compare(data, models=model or [], recipes=recipe or [], backbones=backbone or [], **shared)
    )


@study.command()
def leakage(
    data: DataArgument,
    out: Out,
    recipe: RecipeName = "auto",
    settings: Settings = None,
    as_published: AsPublished = False,
    rename: Rename = None,
    uncertain: Uncertain = UncertainAs.mask,
    blank: Blank = None,
) -> None:
    """Train as papers do (augment, then split by image) beside the leak-free way."""
    from pleura import studies

    _present(
        studies.leakage(data, recipe=recipe, **_shared(out, settings, as_published, rename, uncertain, blank))
    )


def _shared(
    out: Path,
    settings: list[str] | None,
    as_published: bool,
    rename: list[str] | None,
    uncertain: str,
    blank: str | None,
) -> dict[str, Any]:
    loading = {"rename": pairs(rename), "uncertain": uncertain, "blank": blank}
    return {"out": out, "settings": pairs(settings), "as_published": as_published, **loading}


def _values(text: str) -> list[str]:
    return [value.strip() for value in text.split(",")]


def _lists(assignments: list[str]) -> dict[str, list[str]]:
    """`["a=1,2", "a=3"]` as `{"a": ["1", "2", "3"]}`."""
    found: dict[str, list[str]] = {}
    for assignment in assignments:
        [(key, text)] = pairs([assignment]).items()
        found.setdefault(key, []).extend(filter(None, _values(text)))
    return found


def _present(done: "Study") -> None:
    from rich import box
    from rich.table import Table

    from pleura.cli.figures import console

    terminal, headings, rows = console(), done.table.headings, done.table.shown()
    columns = zip(headings, *rows, strict=True)
    needed = sum(
        max(*map(len, head.split()), *(len(str(one)) for one in cells)) + 3 for head, *cells in columns
    )
    fits = needed + len(headings) < terminal.width
    table = Table(box=box.SIMPLE, show_edge=False, pad_edge=False, collapse_padding=True)
    for heading in headings:
        table.add_column(heading, justify="left" if done.table.is_text(heading) else "right", overflow="fold")
    for at, row in enumerate(rows):
        cells = (str(cell) if fits else cell.text for cell in row)
        table.add_row(*cells, style="bold" * (at in done.table.stressed))
    narrow = [] if fits else ["The intervals do not fit here; the report and the table's files have them."]
    terminal.print(done.title, "", table, "", *narrow, *done.notes, sep="\n")
    say(f"{NOTICE}\nTable: {done.folder / 'table.csv'}, .md and .tex\nReport: {done.folder / 'report.html'}")
    raise typer.Exit(1 if done.results["skipped"] or done.results.get("failed") else 0)
