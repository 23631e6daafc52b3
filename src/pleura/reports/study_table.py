"""A study's one table, as CSV, Markdown and LaTeX."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from pleura.evaluation.bootstrap import Estimate
from pleura.reports.tables import write_csv
from pleura.storage import write_text
from pleura.wording import figure

Cell = str | int | float | Estimate | None
LEAST_SHOWN = 0.001
_MARKDOWN = re.compile(r"[\\`*_\[\]<>|&~$]")
_LATEX = str.maketrans(
    {sign: f"\\{sign}" for sign in "&%$#_{}"}
    | {sign: f"{{{sign}}}" for sign in "[]*"}  # after a row's end, they would be its options
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
)


class Shown(NamedTuple):
    text: str
    interval: str = ""

    def __str__(self) -> str:
        return f"{self.text} ({self.interval})" if self.interval else self.text


@dataclass(frozen=True)
class Table:
    rows: list[dict[str, Cell]]
    """By heading. A row may lack some."""
    stressed: Sequence[int] = field(default=())
    """The rows to set in bold."""

    @property
    def headings(self) -> list[str]:
        """Of the columns that hold anything."""
        every = dict.fromkeys(heading for row in self.rows for heading in row)
        return [heading for heading in every if any(row.get(heading) not in (None, "") for row in self.rows)]

    def is_text(self, heading: str) -> bool:
        return self._holds(heading, str)

    def shown(self) -> list[list[Shown]]:
        headings = self.headings
        return [[_shown(heading, row.get(heading)) for heading in headings] for row in self.rows]

    def records(self) -> list[dict[str, Any]]:
        """Plain values, with an interval's ends in columns of their own."""
        spread = {heading: self._holds(heading, Estimate) for heading in self.headings}

        def cells(row: dict[str, Cell]) -> Iterator[tuple[str, Any]]:
            for heading, has_interval in spread.items():
                cell = row.get(heading)
                values = cell if isinstance(cell, Estimate) else (cell, None, None)
                names = [heading, *[f"{heading} low", f"{heading} high"] * has_interval]
                yield from zip(names, values, strict=False)

        return [dict(cells(row)) for row in self.rows]

    def _holds(self, heading: str, kind: type) -> bool:
        return any(isinstance(row.get(heading), kind) for row in self.rows)


def write_table(folder: Path, table: Table) -> None:
    records = table.records()
    write_csv(folder / "table.csv", list(records[0]), [list(record.values()) for record in records])
    write_text(folder / "table.md", _markdown(table))
    write_text(folder / "table.tex", _latex(table))


def _shown(heading: str, cell: Cell) -> Shown:
    if cell is None or isinstance(cell, str):
        return Shown(" ".join((cell or "").split()))
    if isinstance(cell, Estimate):
        ends = "" if cell.low is None else f"{figure(cell.low)} to {figure(cell.high)}"
        return Shown(figure(cell.value), ends)
    if isinstance(cell, int):
        return Shown(f"{cell:,}")
    if heading.endswith(" p") and cell < LEAST_SHOWN:
        return Shown(f"<{LEAST_SHOWN}")
    return Shown(f"{cell:,.1f}" if heading.startswith("Seconds") else figure(cell))


def _markdown(table: Table) -> str:
    def line(cells: Sequence[object], mark: str = "") -> str:
        texts = (_MARKDOWN.sub(r"\\\g<0>", str(cell)) for cell in cells)
        return "| " + " | ".join(text and f"{mark}{text}{mark}" for text in texts) + " |\n"

    rule = ["---" if table.is_text(heading) else "---:" for heading in table.headings]
    rows = (line(row, "**" * (at in table.stressed)) for at, row in enumerate(table.shown()))
    return "".join([line(table.headings), line(rule), *rows])


def _latex(table: Table) -> str:
    def line(cells: Sequence[object], bold: bool = False) -> str:
        texts = (str(cell).translate(_LATEX) for cell in cells)
        return " & ".join(rf"\textbf{{{text}}}" if bold and text else text for text in texts) + r" \\"

    columns = "".join("l" if table.is_text(heading) else "r" for heading in table.headings)
    rows = (line(row, at in table.stressed) for at, row in enumerate(table.shown()))
    head = [rf"\begin{{tabular}}{{{columns}}}", r"\hline", line(table.headings), r"\hline"]
    return "\n".join([*head, *rows, r"\hline", r"\end{tabular}", ""])
