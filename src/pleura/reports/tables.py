"""Results as CSV and JSON Lines."""

import csv
import json
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, TextIO

from pleura.inference.results import Result
from pleura.storage import replacing

ResultWriter = Callable[[Result], object]
COLUMNS = (
    *("path", "status", "finding", "probability", "threshold", "positive", "reliable", "boxes"),
    *("width", "height", "model", "reason", "note"),
)


def jsonl_writer(stream: TextIO) -> ResultWriter:
    return lambda result: stream.write(json.dumps(result.to_dict()) + "\n")


def csv_writer(stream: TextIO) -> ResultWriter:
    """A row for each finding, and one for an input that has none."""
    write_rows = _row_writer(stream)
    write_rows([COLUMNS])

    def write(result: Result) -> None:
        about = result.to_dict()
        rows = [
            about | finding | {"finding": finding["name"], "boxes": json.dumps(finding["boxes"])}
            for finding in about["findings"]
        ]
        write_rows([row.get(column) for column in COLUMNS] for row in rows or [about])

    return write


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    with replacing(path) as partial, open_text(partial) as stream:
        write_rows = _row_writer(stream)
        write_rows([header])
        write_rows(rows)


def open_text(path: Path) -> TextIO:
    return path.open("w", encoding="utf-8", errors="backslashreplace", newline="")


def _row_writer(stream: TextIO) -> Callable[[Iterable[Sequence[Any]]], None]:
    writer = csv.writer(stream)
    return lambda rows: writer.writerows(map(_inert, row) for row in rows)


def _inert(cell: Any) -> Any:
    """A spreadsheet would run text that starts like a formula."""
    is_formula = isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{cell}" if is_formula else cell
