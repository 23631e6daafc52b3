"""A CSV, TSV or spreadsheet file as columns of text, from its header down."""

import csv
import gzip
import io
import re
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, islice
from operator import itemgetter
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from pleura.datasets.loading.columns import FILE, KNOWN, column_key
from pleura.errors import PleuraError
from pleura.imaging.discovery import DICOM_ENDINGS, PICTURE_ENDINGS, VOXEL_ENDINGS

if TYPE_CHECKING:
    from python_calamine import CalamineSheet

WORKBOOKS = (".xlsx", ".xlsm", ".xls")
TABLES = (".csv", ".tsv", ".csv.gz", ".tsv.gz", *WORKBOOKS)
ENDINGS = PICTURE_ENDINGS + VOXEL_ENDINGS + DICOM_ENDINGS
DELIMITERS = ",;\t|"
TOTALS = ("total", "totals", "grandtotal", "sum")
HEADER_WITHIN = 50  # rows
QUOTED = 200  # characters of a cell, in a message

T = TypeVar("T")
Line = tuple[int, list[str]]


class NoLabelsError(PleuraError):
    """The file can be read, but it is no table of images and their labels."""


@dataclass(frozen=True)
class Table:
    file: Path
    header: list[str]
    rows: list[tuple[str, ...]]
    lines: list[int]
    """Where each row stands in the file."""

    def __len__(self) -> int:
        return len(self.rows)

    @cached_property
    def _places(self) -> dict[str, list[int]]:
        places = defaultdict(list)
        for place, name in enumerate(self.header):
            places[column_key(name)].append(place)
        return places

    def find(self, *names: str) -> str | None:
        """The first of the names that the table has, as its header spells it."""
        places = next(filter(None, map(self._places.get, map(column_key, names))), None)
        return self.header[places[-1]] if places else None

    def has(self, *names: str) -> bool:
        return all(map(self.find, names))

    def column(self, *names: str) -> list[str]:
        """The cells under the first of the names that the table has; blanks if it has none."""
        if (name := self.find(*names)) is None:
            return [""] * len(self)
        first, *twins = (list(map(itemgetter(place), self.rows)) for place in self._places[column_key(name)])
        if any(twin != first for twin in twins):
            raise PleuraError(f"{self.file} has two different columns named {name!r}. Remove or rename one.")
        return first

    def mostly(self, test: Callable[[str], object], *names: str) -> bool:
        """Whether most of a column's first cells pass the test, so that a stray note changes nothing."""
        cells = replace(self, rows=self.rows[:100]).column(*names)
        return 2 * sum(bool(test(cell)) for cell in cells) > len(cells)

    def parsed(self, name: str, parse: Callable[[str], T], fix: str) -> list[T]:
        """A column's values. `parse` sees each distinct cell once, and raises for a wrong one."""
        cells = self.column(name)
        values = {}
        for cell in dict.fromkeys(cells):
            try:
                values[cell] = parse(cell)
            except (KeyError, ValueError):
                raise self.error(
                    cells.index(cell), f"column {name!r} holds {cell[:QUOTED]!r}. {fix}"
                ) from None
        return list(map(values.__getitem__, cells))

    def error(self, row: int, message: str) -> PleuraError:
        return PleuraError(f"{self.file}, line {self.lines[row]}: {message}")


def read_table(file: Path) -> Table:
    lines = _workbook_lines(file) if file.name.lower().endswith(WORKBOOKS) else _text_lines(file)
    top = _index_named(islice(lines, HEADER_WITHIN))
    if not any(_header_score(top)):
        raise NoLabelsError(
            f"{file} has no header with a column of image files. Give it a first row such as: path,label"
        )
    start = max(range(len(top)), key=lambda row: _header_score([top[row]]))
    header = top[start][1]
    width = len(header)
    names = [name.strip() for name in header]
    while not names[-1]:  # a spreadsheet may go on for thousands of empty columns
        names.pop()
    table = Table(file, names, [], [])
    shared: dict[str, str] = {}  # equal cells are kept once
    for number, cells in chain(top[start + 1 :], lines):
        if cells == header or not "".join(cells).strip():
            continue
        table.lines.append(number)
        if len(cells) > width and (extra := "".join(cells[width:]).strip()):
            fix = "Put quotes around a cell that holds the separator."
            raise table.error(-1, f"{extra[:QUOTED]!r} lies beyond the header's {width} columns. {fix}")
        texts = [*map(str.strip, cells[: len(names)]), *[""] * (len(names) - len(cells))]
        table.rows.append(tuple(map(shared.setdefault, texts, texts)))
    if table.rows and column_key(next(filter(None, table.rows[-1]), "")) in TOTALS:
        del table.rows[-1], table.lines[-1]
    if not table.rows:
        raise NoLabelsError(f"{file} has no rows under its header.")
    return table


def is_named(file: Path, pattern: str) -> bool:
    """Whether the file is a table whose name, without its extension, is the regular expression."""
    return bool(re.fullmatch(f"({pattern})({'|'.join(map(re.escape, TABLES))})", file.name, re.IGNORECASE))


def tables_named(folder: Path, pattern: str) -> list[Path]:
    """Of a table that is there both packed and unpacked, only the unpacked one."""
    files = {file for file in folder.glob("*.*") if is_named(file, pattern) and file.is_file()}
    return sorted(file for file in files if file.with_suffix("") not in files)


def read_text(file: Path) -> str:
    try:
        content = file.read_bytes()
        return (gzip.decompress(content) if file.suffix.lower() == ".gz" else content).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise PleuraError(f"{file}, line {line}: this is not UTF-8 text. Save it as CSV UTF-8.") from None
    except (OSError, EOFError, zlib.error) as error:
        raise PleuraError(f"{file} cannot be read: {error}") from error


def _index_named(lines: Iterable[Line]) -> list[Line]:
    """pandas and R write no name over a table's index. One that holds image files is given a name."""
    top = list(lines)
    firsts = [cells[0].strip().lower() if cells else "" for _, cells in top]
    body = next((place for place, first in enumerate(firsts) if first.endswith(ENDINGS)), 0)
    above = {column_key(cell) for _, cells in top[:body] for cell in cells}
    named = above & set(FILE[: FILE.index("id")]) or set(map(column_key, firsts[:body])) & set(FILE)
    heads = [place for place, (_, cells) in enumerate(top[:body]) if "".join(cells[1:]).strip()]
    if heads and not named and column_key(firsts[heads[-1]]) in ("", "unnamed0"):
        number, cells = top[heads[-1]]
        top[heads[-1]] = number, ["path", *cells[1:]]
    return top


def _header_score(lines: Iterable[Line]) -> tuple[int, int]:
    """How much the best of the lines looks like a header: its known names, then all its names."""
    rows = ({column_key(cell) for cell in cells} - {""} for _, cells in lines)
    return max(((len(keys & KNOWN), len(keys)) for keys in rows if keys & set(FILE)), default=(0, 0))


def _text_lines(file: Path) -> Iterator[Line]:
    text = io.StringIO(read_text(file), newline=None)
    top = [line[:10_000].replace("\0", "") for line in islice(text, HEADER_WITHIN)]
    split = {mark: _index_named(enumerate(csv.reader(top, delimiter=mark))) for mark in DELIMITERS}
    delimiter = max(split, key=lambda mark: _header_score(split[mark]))
    text.seek(0)
    reader = csv.reader(text, delimiter=delimiter, skipinitialspace=True, strict=True)
    number = 1
    try:
        for cells in reader:
            yield number, cells
            number = reader.line_num + 1
    except csv.Error as error:
        raise PleuraError(f"{file}, line {number}: {error}. Look for a stray quotation mark.") from None


def _workbook_lines(file: Path) -> Iterator[Line]:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with CalamineWorkbook.from_path(file) as book:
            sheets = (book.get_sheet_by_name(name, load_merged_cells=True) for name in book.sheet_names)
            grids = {sheet.name: _grid(sheet) for sheet in sheets}
    except (CalamineError, OSError) as error:
        raise PleuraError(f"{file} cannot be read as a spreadsheet: {error}") from error
    tops = {name: _index_named(_cells_as_text(grid[:HEADER_WITHIN])) for name, grid in grids.items()}
    scores = {name: _header_score(top)[0] for name, top in tops.items()}
    best = [name for name, score in scores.items() if score and score >= min(2, max(scores.values()))]
    if len(best) > 1:
        raise PleuraError(f"{file} has several sheets of images ({', '.join(best)}). Save each as a file.")
    return _cells_as_text(grids[best[0]] if best else [])


def _grid(sheet: "CalamineSheet") -> Sequence[Sequence[object]]:
    """A cell merged down several rows, as a patient's id often is, counts in each."""
    grid = sheet.to_python(skip_empty_area=False)
    for (top, left), (bottom, _) in sheet.merged_cell_ranges:
        for row in grid[top + 1 : bottom + 1]:
            row[left : left + 1] = grid[top][left : left + 1]
    return grid


def _cells_as_text(grid: Sequence[Sequence[object]]) -> Iterator[Line]:
    for number, row in enumerate(grid, 1):
        yield number, [str(cell).removesuffix(".0") if type(cell) is float else str(cell) for cell in row]
