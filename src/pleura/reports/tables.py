"""Results as CSV and JSON Lines."""

import csv
import json
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, TextIO

from pleura.inference.results import Result
from pleura.reports.nodules import nodules
from pleura.storage import replacing

ResultWriter = Callable[[Result], object]
COLUMNS = (
    *("path", "status", "finding", "probability", "threshold", "positive", "reliable", "boxes"),
    *("width", "height", "model", "reason", "note"),
    *("slices", "slice", "slice_probabilities", "outlines", "similar"),
)
NODULE_COLUMNS = (
    *("path", "nodule", "positive", "slice", "x_mm", "y_mm", "z_mm", "diameter_mm", "score", "malignancy"),
    *("x", "y", "width", "height"),
)


def jsonl_writer(stream: TextIO) -> ResultWriter:
    return lambda result: stream.write(json.dumps(result.to_dict()) + "\n")


def csv_writer(stream: TextIO) -> ResultWriter:
    """A row for each finding, and one for an input that has none."""
    write_rows = row_writer(stream)
    write_rows([COLUMNS])

    def write(result: Result) -> None:
        about = result.to_dict()
        rows = [about | finding | {"finding": finding["name"]} for finding in about["findings"]]
        for row in rows:
            if "outlines" in row:  # those of every slice would not fit a spreadsheet's cell
                row["outlines"] = [each for each in row["outlines"] if each["slice"] == row.get("slice")]
        write_rows([_cell(row.get(column)) for column in COLUMNS] for row in rows or [about])

    return write


def nodule_rows(result: Result) -> list[tuple[Any, ...]]:
    """Under NODULE_COLUMNS."""
    return [
        (
            *(result.path, number, positive, box.slice, *box.position_mm),
            *(box.diameter_mm, box.score, box.malignancy, box.x, box.y, box.width, box.height),
        )
        for number, box, _, positive in nodules(result)
    ]


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    with replacing(path, durable=True) as partial, open_text(partial) as stream:
        write_rows = row_writer(stream)
        write_rows([header])
        write_rows(rows)


def open_text(path: Path) -> TextIO:
    return path.open("w", encoding="utf-8", errors="backslashreplace", newline="")


def row_writer(stream: TextIO) -> Callable[[Iterable[Sequence[Any]]], None]:
    writer = csv.writer(stream)
    return lambda rows: writer.writerows(map(_inert, row) for row in rows)


def _cell(value: Any) -> Any:
    return json.dumps(value, ensure_ascii=False) if isinstance(value, list) else value


def _inert(cell: Any) -> Any:
    """A spreadsheet would run text that starts like a formula."""
    is_formula = isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{cell}" if is_formula else cell
