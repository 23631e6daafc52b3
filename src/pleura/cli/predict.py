"""`pleura predict` and `pleura demo`."""

import sys
from collections import Counter
from enum import StrEnum
from itertools import count
from pathlib import Path
from typing import Annotated

import typer

from pleura.cli.options import FullPrecision, data_output
from pleura.errors import PleuraError
from pleura.progress import say, track
from pleura.wording import NOTICE, shortcut_warning

IN_FULL = 5  # for more inputs than this, the terminal table has one line each


class Format(StrEnum):
    table = "table"
    csv = "csv"
    jsonl = "jsonl"


class Boxes(StrEnum):
    positive = "positive"
    all = "all"


def predict(
    paths: Annotated[
        list[str], typer.Argument(metavar="PATH...", help="Image files, CT series, and folders of them.")
    ],
    model: Annotated[
        str | None,
        typer.Option(
            help="A bundled model's name, a model file or a run folder.",
            show_default="chest-xray, and ct-nodule for CT scans",
        ),
    ] = None,
    format: Annotated[Format, typer.Option(help="What goes to standard output.")] = Format.table,
    out: Annotated[
        Path | None, typer.Option(help="Also write overlays, tables and report.html here.")
    ] = None,
    dicom: Annotated[
        bool, typer.Option("--dicom", help="With --out, also write the results as DICOM objects.")
    ] = False,
    boxes: Annotated[
        Boxes, typer.Option(help="The findings that get boxes and a heat map.")
    ] = Boxes.positive,
    force: Annotated[
        bool, typer.Option("--force", help="Score every image as it is, whatever the guard says.")
    ] = False,
    full_precision: FullPrecision = False,
) -> None:
    """Findings, heat maps and boxes for images, and nodules for CT scans."""
    if dicom and not out:
        raise PleuraError("--dicom needs --out DIR, to write the objects to")

    from pleura.cli.findings import print_brief, print_in_full
    from pleura.inference.loading import load
    from pleura.inference.model import Model, expand
    from pleura.reports.tables import ResultWriter, csv_writer, jsonl_writer
    from pleura.storage import new_folder

    sources = list(expand(paths))
    loaded = load(model, full_precision=full_precision)
    if out:
        from pleura.jobs.predict import stream_report

        results = stream_report(loaded, sources, new_folder(out), boxes.value, force, dicom=dicom, tell=say)
    else:
        results = loaded.stream(sources, boxes=boxes.value, force=force)

    write: ResultWriter
    if format == Format.table:
        write = print_in_full if len(sources) <= IN_FULL else print_brief
    else:
        write = {Format.csv: csv_writer, Format.jsonl: jsonl_writer}[format](data_output())
    statuses: Counter[str] = Counter()
    answered: dict[str, Model] = {}
    forcible = False
    for result in track(results, "Predicting", len(sources)):
        write(result)
        sys.stdout.flush()
        statuses[result.status] += 1
        asked = loaded.answerer_of(result)
        if result.status == "ok":
            answered[asked.name] = asked
        elif result.status == "refused":  # a volume of the wrong kind has no size; a search needs its lungs
            forcible |= result.width is not None and asked.file.kind != "nodules"

    say(f"{statuses['ok']:,} scored, {statuses['refused']:,} refused, {statuses['error']:,} unreadable.")
    for name, one in answered.items():
        if classes := one.not_assessed:
            say(f"{name if len(answered) > 1 else 'This model'} does not assess {', '.join(classes)}.")
        if warning := shortcut_warning(one.card):
            say(f"{name}: {warning}" if len(answered) > 1 else warning)
    say(NOTICE)
    if forcible and not force:
        say("--force scores refused images anyway.")
    if out:
        say(f"Report: {out / 'report.html'}")
    if out and dicom and (objects := sum(1 for _ in out.glob("dicom/*.dcm"))):
        say(f"DICOM: {objects:,} objects in {out / 'dicom'}")
    raise typer.Exit(0 if statuses["ok"] == len(sources) else 1)


def demo(
    out: Annotated[
        Path | None, typer.Option(help="Where the report goes.", show_default="pleura-demo")
    ] = None,
) -> None:
    """Run the bundled model on a real sample film, and write the report."""
    from importlib.resources import files

    from pleura.storage import new_folder

    names = (Path("pleura-demo" + f"-{number}" * (number > 1)) for number in count(1))
    folder = new_folder(out or next(name for name in names if not name.exists()))
    # A copy beside the report, for trying other commands. It comes from the pydicom-data package.
    film = folder / "RG1.dcm"
    with film.open("xb") as copy:
        copy.write((files("data_store") / "data" / "RG1_UNCR.dcm").read_bytes())
    predict([str(film)], out=folder)
