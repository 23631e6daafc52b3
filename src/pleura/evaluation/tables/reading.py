"""A table of scores, with a column a class or a row a class, as columns of numbers."""

import math
import re
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pleura.classes import is_negative
from pleura.datasets.loading import columns
from pleura.datasets.loading.columns import column_key
from pleura.datasets.loading.labels import BLANK, NO, YES, mark, tidy
from pleura.datasets.loading.table import Table
from pleura.errors import PleuraError

# In order of preference. A column headed by the bare name of a class comes last: it may hold the truth.
SCORE = (
    *("probability", "probabilities", "proba", "prob", "probs", "predprob", "predictedprobability", "p"),
    *("yprob", "yproba", "score", "scores", "yscore", "logit", "logits", "confidence", "conf", "output"),
    *("prediction", "predicted", "pred", "ypred", "value"),
)
CALL = ("positive", "call", "decision")
PREDICTION = ("prediction", "predicted", "pred", "preds", "ypred", "predlabel", "predictedlabel")
CLASS = ("finding", "class", "classname", "pathology", "disease", "variable", *columns.LABEL)
MADE_INERT = re.compile(r"^'(?=\s*[=+@-])")  # by reports.tables, so that a spreadsheet runs nothing
# One number as Python prints it: tensor([0.5], device='cuda:0'), np.float32(0.5) or [0.5].
PRINTED = re.compile(r"(?:(?:tensor|array|np\.float\d+)\(|\[)\[* *([-+.\w]+) *\]*(?:, \w+=.*)?\)?")
Numbers = NDArray[np.float64]


class Column(NamedTuple):
    """What a table says of one class. NaN stands for a blank."""

    rows: NDArray[np.intp]
    scores: Numbers
    calls: Numbers | None
    reliable: bool = True


def image_names(table: Table) -> list[str]:
    return [MADE_INERT.sub("", name) for name in table.column(*columns.FILE)]


def read_columns(table: Table, classes: Sequence[str]) -> dict[str, Column]:
    """For each of the classes that the table scores."""
    best = {name: _best(table, _heads(table, name, (*SCORE, ""))) for name in classes}
    wide = {name: found for name, found in best.items() if found is not None}
    head = table.find(*SCORE)
    # Beside columns of scores, a class's column of 0 and 1 is the truth.
    graded = {name: found for name, found in wide.items() if not is_binary(found)}
    if graded or (wide and not head):
        every = np.arange(len(table))
        return {
            name: _with_predictions(
                Column(every, scores, _calls(table, *_heads(table, name, CALL))),
                [table.column(head) for head in _heads(table, name, PREDICTION)],
            )
            for name, scores in (graded or wide).items()
        }
    if not head:
        raise PleuraError(
            f"{table.file} has no scores for the data's classes ({', '.join(classes)}) in its columns "
            f"({', '.join(table.header)}). Head a column with each class's name, or use the columns "
            "path, finding and score. --rename OLD=NEW gives a class of the data the table's name for it."
        )
    scores, calls = _numbers(table, head), _calls(table, *CALL)
    reliable = _calls(table, "reliable")
    predictions = [table.column(head) for head in PREDICTION if table.has(head)]
    return {
        name: _with_predictions(
            Column(
                rows,
                scores[rows],
                None if calls is None else calls[rows],
                reliable is None or bool((reliable[rows] != NO).any()),
            ),
            predictions,
        )
        for name, rows in _rows_of_classes(table, list(wide) or classes, head).items()
    }


def is_binary(scores: Numbers) -> bool:
    return bool(np.isin(scores[~np.isnan(scores)], (0, 1)).all())


def _with_predictions(column: Column, predictions: list[list[str]]) -> Column:
    """A `pred` of 0 and 1 beside the scores holds their calls, if some threshold gives it."""
    if column.calls is not None or is_binary(column.scores):
        return column
    scored = ~np.isnan(column.scores)
    for cells in predictions:
        marks = {cell: mark(cell) for cell in set(cells)}
        called = np.array([marks[cells[row]] for row in column.rows])
        yes, no = (column.scores[scored & (called == call)] for call in (YES, NO))
        if len(yes) + len(no) == scored.sum() and yes.min(initial=np.inf) >= no.max(initial=-np.inf):
            return column._replace(calls=(called == YES).astype(float))
    return column


def _heads(table: Table, name: str, affixes: Sequence[str]) -> list[str]:
    """Such as `Effusion probability` or `prob_effusion`."""
    spelled = {column_key(head): head for head in table.header}
    keys = dict.fromkeys(column_key(head) for affix in affixes for head in (name + affix, affix + name))
    return [spelled[key] for key in keys if key and key in spelled]


def _best(table: Table, heads: Sequence[str]) -> Numbers | None:
    """The first column that holds more than 0 and 1, or else the first."""
    for head in heads:
        if not is_binary(scores := _numbers(table, head)):
            return scores
    return _numbers(table, heads[0]) if heads else None


def _rows_of_classes(table: Table, classes: Sequence[str], head: str) -> dict[str, NDArray[np.intp]]:
    """Of a table with one column of scores."""
    named = {column_key(name): name for name in classes}
    repeats = len(set(images := table.column(*columns.FILE))) < len(images)
    for column in dict.fromkeys(filter(None, map(table.find, CLASS))):
        rows = defaultdict(list)
        for row, key in enumerate(table.parsed(column, column_key, "")):
            rows[key].append(row)
        rows.pop("", None)
        if len(rows) > 1 and not repeats and rows.keys() & named.keys():
            raise PleuraError(
                f"{table.file} has one row an image, so {head!r} could be the score of the row's {column!r} "
                "or always of one class. Head each column of scores with the name of its class."
            )
        if rows.keys() & named.keys():
            return {named[key]: np.array(rows[key]) for key in named if key in rows}
        if any(mark(key) is None for key in rows):  # names of other classes, and not the truth as 0 and 1
            raise PleuraError(
                f"The classes of {table.file} ({', '.join(sorted(set(table.column(column)) - {''})[:20])}) "
                f"are none of the data's ({', '.join(classes)}). Map the names with --rename OLD=NEW."
            )
    sought = [name for name in classes if not (is_negative(name) or column_key(name) in ("0", "benign"))]
    if len(sought) != 1:
        raise PleuraError(
            f"{table.file} does not say which class {head!r} is for. "
            f"Head it with one of {', '.join(classes)}."
        )
    return {sought[0]: np.arange(len(table))}


def _numbers(table: Table, head: str) -> Numbers:
    cells, whole = table.column(head), 100 if "%" in head else 1
    try:
        if np.isfinite(numbers := np.array(cells, np.float64)).all():
            return numbers / whole
    except ValueError:
        pass
    cells = [*map(_unwrapped, cells)]
    if any("." in cell for cell in cells) and (commas := [row for row, c in enumerate(cells) if "," in c]):
        raise table.error(commas[0], f"{cells[commas[0]]!r} has a comma, but {head!r} has decimal points.")
    fix = "Write a finite number, or leave it blank."
    return np.array(table.parsed(head, lambda cell: _number(_unwrapped(cell), whole), fix))


def _unwrapped(cell: str) -> str:
    return printed[1] if (printed := PRINTED.fullmatch(cell)) else cell


def _number(cell: str, whole: int) -> float:
    if (text := tidy(MADE_INERT.sub("", cell))).casefold() in columns.NOT_GIVEN | {"none"}:
        return math.nan
    if not math.isfinite(number := float(text.removesuffix("%").replace(",", "."))):
        raise ValueError(cell)
    return number / (100 if text.endswith("%") else whole)


def _calls(table: Table, *heads: str) -> Numbers | None:
    meanings: dict[int | None, float] = {YES: 1, NO: 0, BLANK: math.nan}
    head, fix = table.find(*heads), "Write 1, 0, true or false."
    return np.array(table.parsed(head, lambda cell: meanings[mark(cell)], fix), float) if head else None
