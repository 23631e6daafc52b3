"""The boxes that a table gives, a row each."""

import math
import re
from collections.abc import Sequence

from pleura.datasets.loading.columns import NOT_GIVEN
from pleura.datasets.loading.labels import PLAINLY
from pleura.datasets.loading.table import Table
from pleura.datasets.manifest import TrueBox

Boxes = dict[str, list[TrueBox]]

THOUSANDS = re.compile(r"[1-9][,.]\d{3}")  # or decimals, if other cells have that mark for them
GROUPED = re.compile(r"(\d{1,3})([ ,.'])(\d{3})(?!\2)([.,]\d+)")  # 1,210.5 or 1.210,5
SLACK = 1.02  # readers' boxes overhang the edge a little
CORNERS = (("x_min", "y_min", "x_max", "y_max"), ("x1", "y1", "x2", "y2"))
SIZES = (("x", "y", "width", "height"), ("x", "y", "w", "h"), ("Bbox [x", "y", "w", "h]"))


def box_columns(table: Table) -> tuple[str, ...]:
    return next((names for names in CORNERS + SIZES if table.has(*names)), ())


def read_boxes(table: Table, paths: Sequence[str], findings: Sequence[Sequence[str]]) -> Boxes:
    """Each row's box, of its one finding, under its path. Rows with no box leave the cells blank or 0."""
    if not (names := box_columns(table)):
        return {}
    columns = _numbers(table, names)
    boxes: Boxes = {}
    for row, (x, y, width, height) in enumerate(zip(*columns, strict=True)):
        if not findings[row] or all(math.isnan(value) or not value for value in (x, y, width, height)):
            continue
        if names in CORNERS:
            width, height = width - x, height - y
        if not (width > 0 and height > 0 and math.isfinite(x + y + width + height)):
            given = ", ".join(f"{name} {column[row]:g}" for name, column in zip(names, columns, strict=True))
            raise table.error(row, f"{given} is no box. Give all four, with an area, or leave them blank.")
        if len(findings[row]) > 1:
            raise table.error(row, f"one box for {' and '.join(findings[row])}. Give each finding a row.")
        boxes.setdefault(paths[row], []).append(TrueBox(findings[row][0], x, y, width, height))
    return {path: list(dict.fromkeys(found)) for path, found in boxes.items()}


def scaled(boxes: Boxes, side: int) -> Boxes:
    """A public set's boxes, drawn on squares of `side` pixels, on images that may be smaller copies.

    Boxes that all fit the images were scaled along with them, and stay as they are.
    """
    reach = max((max(x + w, y + h) for found in boxes.values() for _, x, y, w, h in found), default=0)
    sizes = {path: size for path in boxes if (size := _picture_size(path))}
    if all(reach <= SLACK * max(size) for size in sizes.values()):
        return boxes

    def on(size: tuple[int, int], box: TrueBox) -> TrueBox:
        across, down = size[0] / side, size[1] / side
        return TrueBox(box.finding, box.x * across, box.y * down, box.width * across, box.height * down)

    return boxes | {path: [on(size, box) for box in boxes[path]] for path, size in sizes.items()}


def all_fit(boxes: Boxes) -> bool:
    return all(
        box.x + box.width <= SLACK * size[0] and box.y + box.height <= SLACK * size[1]
        for path, found in boxes.items()
        if (size := _picture_size(path))
        for box in found
    )


def _picture_size(path: str) -> tuple[int, int] | None:
    """From the file's header. None for DICOM, which is as it was published."""
    from PIL import Image

    try:
        with Image.open(path, formats=("PNG", "JPEG")) as picture:
            return picture.size
    except (OSError, Image.DecompressionBombError):
        return None


def _numbers(table: Table, names: Sequence[str]) -> list[list[float]]:
    cells = {cell for name in names for cell in table.column(name)}
    plain = {cell: GROUPED.sub(r"\1\3\4", " ".join(cell.translate(PLAINLY).split())) for cell in cells}
    decimal_commas = any("," in text and not THOUSANDS.fullmatch(text) for text in plain.values())

    def number(cell: str) -> float:
        text = plain[cell]
        if text.casefold() in NOT_GIVEN:
            return math.nan
        if decimal_commas and "." in text and THOUSANDS.fullmatch(text):
            raise ValueError(cell)  # among decimal commas, 1.210 may be either
        return float(text.replace(",", ".") if decimal_commas else text)

    return [table.parsed(name, number, "Write a plain number of pixels, such as 1375.5.") for name in names]
