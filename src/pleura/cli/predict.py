"""`pleura predict` and `pleura demo`."""

import errno
import os
import signal
import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from enum import StrEnum
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from pleura.cli.options import FullPrecision, data_output
from pleura.errors import PleuraError
from pleura.progress import say, track
from pleura.wording import NOTICE, shortcut_warning

if TYPE_CHECKING:
    from pleura.inference.model import Model
    from pleura.inference.results import Result

GO_ON = "Run the same command again to go on; what is done is kept."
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
    shard: Annotated[
        str | None,
        typer.Option(
            metavar="I/N",
            help="Take every Nth input, from the Ith. With --out, the last shard to end merges them all.",
            show_default="with --out, that of torchrun or SLURM",
        ),
    ] = None,
) -> None:
    """Findings, heat maps and boxes for images, and nodules for CT scans."""
    if dicom and not out:
        raise PleuraError("--dicom needs --out DIR, to write the objects to")

    with _stopping_at_once(GO_ON if out else ""):
        from pleura.inference.loading import load
        from pleura.inference.model import expand
        from pleura.jobs.shards import Shard

        # Without a folder to merge in, a stray variable of a launcher would drop inputs unnoticed.
        part = Shard.parse(shard) if shard is not None else Shard.of_launcher() if out else Shard()
        sources = list(expand(paths))
        loaded = load(model, full_precision=full_precision)
        if not out:
            share = part.share(sources)
            results = loaded.stream(share, boxes=boxes.value, force=force)
            raise typer.Exit(_present(results, len(share), loaded, format, force))

        from pleura.jobs.predict import Job

        with Job(loaded, sources, out, boxes.value, force, dicom, tell=say).run(part) as merged:
            if merged is None:
                say(f"Shard {part.number}/{part.of} is done. The last to end writes the results to {out}.")
                raise typer.Exit  # with 0, or a launcher would end the other shards
            status = _present(merged, len(sources), loaded, format, force)
    say(f"Report: {out / 'report.html'}")
    if dicom and (objects := sum(1 for _ in out.glob("dicom/*.dcm"))):
        say(f"DICOM: {objects:,} objects in {out / 'dicom'}")
    raise typer.Exit(status)


@contextmanager
def _stopping_at_once(advice: str) -> Iterator[None]:
    """Ctrl-C waits for no scan in hand: the output folder is safe however the process ends."""

    def stop(*_: object) -> None:
        cursor = "\x1b[?25h\n" if os.isatty(2) else ""  # the progress bar hides it
        try:
            os.write(2, f"{cursor}Stopped. {advice}".rstrip().encode() + b"\n")
        finally:
            os._exit(128 + signal.SIGINT)

    usual = signal.getsignal(signal.SIGINT)
    signal.signal(signal.SIGINT, usual if usual == signal.SIG_IGN else stop)
    try:
        yield
    except OSError as error:
        if advice and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise PleuraError(f"{error.strerror}. Make room. {advice}") from error
        raise
    finally:
        signal.signal(signal.SIGINT, usual)


def _present(results: Iterable["Result"], total: int, loaded: "Model", format: Format, force: bool) -> int:
    """Print each result, and then what to know of them all. Returns the exit status."""
    from pleura.cli.findings import print_brief, print_in_full
    from pleura.reports.tables import ResultWriter, csv_writer, jsonl_writer

    write: ResultWriter
    if format == Format.table:
        write = print_in_full if total <= IN_FULL else print_brief
    else:
        write = {Format.csv: csv_writer, Format.jsonl: jsonl_writer}[format](data_output())
    statuses: Counter[str] = Counter()
    answered: dict[str, Model] = {}
    forcible = False
    for result in track(results, "Predicting", total):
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
    return 0 if statuses["ok"] == total else 1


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
    predict([str(film)], out=folder, shard="1/1")
