"""Cells to labels: a column of class names, or a column a finding."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pleura.classes import class_key, is_normal
from pleura.datasets.loading.columns import NOT_GIVEN, is_metadata
from pleura.datasets.loading.table import Table
from pleura.errors import PleuraError

YES, NO, UNCERTAIN, BLANK = 1, 0, -1, -2
MARKS = {
    **dict.fromkeys(("1", "yes", "y", "true", "t", "positive", "pos", "present", "x", "✓"), YES),
    **dict.fromkeys(("0", "no", "n", "false", "f", "negative", "neg", "absent"), NO),
    **dict.fromkeys(("-1", "?", "uncertain", "unsure", "equivocal"), UNCERTAIN),
    **dict.fromkeys(NOT_GIVEN, BLANK),
}
WHOLE_NUMBER = re.compile(r"(\W?\d+)[.,]0+")
PLAINLY = {
    **dict.fromkeys(map(ord, "\0\xad\u200b\u200e\u200f\u2060\ufeff")),  # invisible
    **{code + 0xFEE0: chr(code) for code in range(0x21, 0x7F)},  # typed at full width
    ord("\N{MINUS SIGN}"): "-",
}
MEANINGS = {"mask": np.nan, "negative": 0.0, "positive": 1.0}


@dataclass(frozen=True)
class Policy:
    """What labels that are neither yes nor no turn into."""

    uncertain: str = "mask"
    blank: str | None = None

    def __post_init__(self) -> None:
        if self.uncertain not in MEANINGS:
            raise PleuraError(f"uncertain must be mask, negative or positive, not {self.uncertain!r}.")
        if self.blank not in (None, "mask", "negative"):
            raise PleuraError(f"blank must be mask or negative, not {self.blank!r}.")


class Labels(NamedTuple):
    classes: tuple[str, ...]
    values: NDArray[np.float32]
    """(table rows, classes)."""


def class_names(names: Iterable[str]) -> dict[str, str]:
    """The most common spelling of each class, by key, in sorted order."""
    spellings: dict[str, str] = {}
    for name, _ in Counter(names).most_common():
        spellings.setdefault(class_key(name), name)
    return dict(sorted(spellings.items()))


def tidy(name: str) -> str:
    """Without stray spaces or invisible characters; `1.0` is `1`."""
    name = " ".join(unicodedata.normalize("NFC", name).translate(PLAINLY).split())
    return whole[1] if (whole := WHOLE_NUMBER.fullmatch(name)) else name


def mark(cell: str) -> int | None:
    """YES, NO, UNCERTAIN or BLANK; None for a cell that is none of them."""
    text = tidy(cell).casefold()
    with suppress(ValueError):
        text = f"{float(text) + 0:g}"
    return MARKS.get(text)


def _checked_mark(cell: str) -> int:
    if (value := mark(cell)) is None:
        raise ValueError(cell)
    return value


def from_names(rows: Sequence[tuple[str, ...]], classes: Iterable[str] = ()) -> Labels:
    """Labels from each row's class names. `classes` are there even if no row names them."""
    spellings = class_names(name for row in rows for name in row) | class_names(classes)
    place = {key: column for column, key in enumerate(sorted(spellings))}
    distinct = {row: index for index, row in enumerate(dict.fromkeys(rows))}
    if len(place) > max(1000, len(rows) // 100):
        raise PleuraError(f"The labels name {len(place):,} different classes. Are they free text or ids?")
    values = np.zeros((len(distinct), len(place)), np.float32)
    for row, index in distinct.items():
        values[index, [place[class_key(name)] for name in row]] = 1
    return Labels(tuple(spellings[key] for key in place), values[[distinct[row] for row in rows]])


def split_names(cells: Sequence[str]) -> list[tuple[str, ...]]:
    """The class names in each cell: `A|B`, `A;B`, `['A', 'B']`, and `A, B` if A and B also occur alone."""
    texts = {cell: tidy(cell) for cell in set(cells)}
    alone = {class_key(text) for text in texts.values()}
    commas = any("," in key and all(part.strip() in alone for part in key.split(",")) for key in alone)

    def names(text: str) -> tuple[str, ...]:
        if text.startswith("[") and text.endswith("]"):
            parts = [part.strip(" '\"") for part in text[1:-1].split(",")]
        else:
            parts = [part.strip().rstrip(".") for part in re.split("[|;,]" if commas else "[|;]", text)]
        return tuple(part for part in parts if part.casefold() not in NOT_GIVEN | {"?", "-1"})

    split = {cell: names(text) for cell, text in texts.items()}
    return [split[cell] for cell in cells]


def finding_columns(table: Table) -> list[str]:
    """The columns that hold mostly yes and no, and whose names do not say that they are something else."""

    def holds_marks(name: str) -> bool:
        counts = Counter(table.column(name))
        marks = [(mark(cell), count) for cell, count in counts.most_common(50)]
        filled = len(table) - sum(count for value, count in marks if value == BLANK)
        return 2 * sum(count for value, count in marks if value not in (None, BLANK)) >= filled > 0

    return [
        name
        for name in dict.fromkeys(table.header)
        if tidy(name) and not is_metadata(name) and holds_marks(name)
    ]


def from_columns(table: Table, names: Sequence[str], policy: Policy) -> Labels:
    """Many-label data from a column a finding."""
    names = list(class_names(names).values())
    fix = "Write 1, 0, yes, no, -1 (uncertain) or nothing; remove the column if it is no finding."
    marks = np.array([table.parsed(name, _checked_mark, fix) for name in names], np.int8).T
    normal = np.array([is_normal(name) and len(names) > 1 for name in names])
    # Where nothing is ever marked "no", leaving a cell blank is how the table says it.
    blank = policy.blank or ("mask" if (marks == NO).any() else "negative")
    values = marks.astype(np.float32)
    values[marks == UNCERTAIN] = MEANINGS[policy.uncertain]
    values[marks == BLANK] = MEANINGS[blank]
    if policy.blank is None:
        values[(marks == BLANK) & (marks[:, normal] == YES).any(axis=1, keepdims=True)] = 0
    return Labels(tuple(tidy(name) for name in np.array(names, object)[~normal]), values[:, ~normal])
