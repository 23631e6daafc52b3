"""The DATA of `pleura features` as a list of regions. Labels are not needed, and no image is decoded."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from pleura.datasets.loading import columns
from pleura.datasets.loading.matching import match_files
from pleura.datasets.loading.table import TABLES, NoLabelsError, Table, read_table, tables_named
from pleura.errors import PleuraError
from pleura.imaging.discovery import find_inputs
from pleura.imaging.image import Series

MASK = columns.DETAILS["mask"]


@dataclass(frozen=True)
class File:
    name: str
    """As the user wrote it."""
    found: Path | Series | None
    reason: str = ""
    """Why it was not found."""

    def path(self) -> Path | Series:
        if self.found is None:
            raise PleuraError(self.reason)
        return self.found


@dataclass(frozen=True)
class Region:
    image: File
    mask: File | None = None
    """None where DATA has no masks at all."""
    cells: Mapping[str, str] = field(default_factory=dict)
    """The table's other columns."""


def regions_of(data: str | os.PathLike[str], mask: str | os.PathLike[str] | None = None) -> list[Region]:
    """Of a table, a folder with a table of masks, a folder of images, or one image, volume or series."""
    path = Path(data).expanduser()
    for given in (data, mask):
        if given is not None and not (os.fspath(given) and Path(given).expanduser().exists()):
            raise PleuraError(f"{os.fspath(given) or 'An empty path'} does not exist.")
    is_table = path.is_file() and path.name.lower().endswith(TABLES)
    if mask is not None:
        if is_table:
            raise PleuraError("--mask is for one image. A table names its masks in a column `mask`.")
        return [Region(File(os.fspath(data), path), File(os.fspath(mask), Path(mask).expanduser()))]
    if table := read_table(path) if is_table else _table_of_masks(path):
        return _rows(table)
    if not (inputs := find_inputs([path])):
        raise PleuraError(f"{path} holds no images.")
    return [Region(File(str(found), found)) for found in inputs]


def _table_of_masks(folder: Path) -> Table | None:
    found = []
    for file in tables_named(folder, ".*") if folder.is_dir() else []:
        try:
            table = read_table(file)
        except NoLabelsError:
            continue
        if table.find(*MASK):
            found.append(table)
    if len(found) > 1:
        names = ", ".join(table.file.name for table in found)
        raise PleuraError(f"{folder} has several tables with masks ({names}). Name one.")
    return found[0] if found else None


def _rows(table: Table) -> list[Region]:
    taken = ("", table.find(*columns.FILE), table.find(*MASK))
    others = {name: table.column(name) for name in table.header if name not in taken}
    images = _files(table, "image", columns.FILE)
    masks = _files(table, "mask", MASK) if table.find(*MASK) else [None] * len(table)
    return [
        Region(images[row], masks[row], {name: cells[row] for name, cells in others.items()})
        for row in range(len(table))
    ]


def _files(table: Table, kind: str, spellings: tuple[str, ...]) -> list[File]:
    names = table.column(*spellings)
    found, reasons = match_files(names, table.file.absolute().parent, masks=kind == "mask")
    return [
        File(name, Path(found[name]))
        if name in found
        else File(name, None, reasons.get(name, f"line {line} names no {kind}"))
        for name, line in zip(names, table.lines, strict=True)
    ]
