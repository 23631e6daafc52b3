"""A table with a column of image files. The public layouts are special cases of it."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from pleura.classes import class_key, is_normal
from pleura.datasets.loading import columns
from pleura.datasets.loading.boxes import box_columns, read_boxes
from pleura.datasets.loading.labels import (
    UNCERTAIN,
    Labels,
    Policy,
    finding_columns,
    from_columns,
    from_names,
    mark,
    split_names,
    tidy,
)
from pleura.datasets.loading.matching import match_files, stem
from pleura.datasets.loading.rows import keep_classes, merge_repeats, settle_names, strings
from pleura.datasets.loading.table import QUOTED, NoLabelsError, Table
from pleura.datasets.manifest import Manifest, Skipped, Strings

NOT_KNOWN = columns.NOT_GIVEN | {"unknown", "none", "?"}
SEXES = {"m": "M", "male": "M", "f": "F", "female": "F"}
SPELLINGS: dict[str, Callable[[str], str]] = {
    "sex": lambda text: SEXES.get(text.casefold(), text),
    "age": lambda text: re.sub(r"^0*(\d+) ?[Yy]?$", r"\1", text),
    "view": str.upper,
    "modality": str.lower,
}


def read(table: Table, policy: Policy) -> Manifest:
    name = table.find(*columns.LABEL)
    cells = table.column(*columns.LABEL)
    distinct = set(cells) - {""}
    if not (name and distinct) or _is_prose(distinct, len(table)):
        return with_findings(table, finding_columns(table), policy)
    if None not in (marks := set(map(mark, distinct))):
        if name in (findings := finding_columns(table)):
            return with_findings(table, findings, policy)
        if UNCERTAIN in marks or box_columns(table):
            return with_findings(table, [name], policy)
    rows = split_names(cells)
    # Whether labels are exclusive does not depend on which files happen to be there.
    many = any(len(row) > 1 and len({class_key(n) for n in row if not is_normal(n)}) > 1 for row in set(rows))
    manifest = settle_names(assemble(table, from_names(rows), add_up=True), policy.blank, many=many)
    return keep_classes(manifest, manifest.labels.sum(axis=0) > 0)


def _is_prose(distinct: set[str], rows: int) -> bool:
    """Whether a column holds reports or ids: nearly every row has words of its own."""
    names = {name for row in split_names(list(distinct)) for name in row}
    return len(names) > max(50, rows // 2)


def with_findings(table: Table, findings: Sequence[str], policy: Policy) -> Manifest:
    if not findings:
        raise NoLabelsError(
            f"{table.file} has no labels in its columns ({', '.join(table.header)[:QUOTED]}). "
            "Put class names in a column `label`, or give each finding a column of 0 and 1."
        )
    return assemble(table, from_columns(table, findings, policy), add_up=bool(box_columns(table)))


def assemble(
    table: Table,
    labels: Labels,
    *,
    add_up: bool,
    files: Sequence[str] | None = None,
    root: Path | None = None,
    key: Callable[[str], str] = stem,
    **given: Sequence[str],
) -> Manifest:
    """The table's images with their labels. `given` stands in for its patient, split or detail columns."""
    files = table.column(*columns.FILE) if files is None else files
    root = root or table.file.parent
    found, reasons = match_files(files, root, key=key)
    paths = strings(found.get(name, "") for name in files)
    lost = [
        Skipped(name, reasons.get(name) or f"{table.file}, line {table.lines[row]}, names no image")
        for row, name in enumerate(files)
        if name not in found
    ]

    def text(name: str, spellings: Sequence[str]) -> Strings:
        return known(given[name] if name in given else table.column(*spellings), SPELLINGS.get(name, str))

    details = {
        name: text(name, spellings)
        for name, spellings in columns.DETAILS.items()
        if name in given or table.find(*spellings)
    }
    if "source" in details and all(map(columns.split_named, set(details["source"]) - {""})):
        del details["source"]  # a `dataset` column of train and test
    if "mask" in details:
        masks, _ = match_files(details["mask"], root, masks=True)
        details["mask"] = strings(name and masks.get(name, str(root / name)) for name in details["mask"])
    manifest = Manifest(
        name=table.file.name,
        classes=labels.classes,
        exclusive=False,
        paths=paths,
        labels=labels.values,
        patients=text("patient", columns.PATIENT),
        splits=strings(given["split"] if "split" in given else own_splits(table)),
        details={name: column for name, column in details.items() if any(column)},
        skipped=tuple(dict.fromkeys(lost)),
    )
    if box_columns(table):
        findings = strings(labels.classes)
        marked = (labels.values == 1) & ~np.array([is_normal(name) for name in findings], bool)
        boxes = read_boxes(table, list(paths), [list(findings[row]) for row in marked])
        manifest = replace(manifest, boxes=boxes)
    return merge_repeats(manifest.take(paths != ""), add_up=add_up)


def known(cells: Sequence[str], spell: Callable[[str], str] = str) -> Strings:
    """The cells in one spelling, and empty where they stand for no value."""
    values = {cell: "" if cell.casefold() in NOT_KNOWN else spell(tidy(cell)) for cell in set(cells)}
    return strings(map(values.__getitem__, cells))


def own_splits(table: Table) -> list[str]:
    def parse(cell: str) -> str:
        if not (split := columns.split_named(cell)) and cell.casefold() not in columns.NOT_GIVEN:
            raise ValueError(cell)
        return split

    # Under another name than `split`, such as `subset` or `dataset`, a column may hold anything.
    others = filter(None, map(table.find, (*columns.SPLIT, "dataset", "fold", "phase")))
    name = table.find("split") or next(
        (name for name in others if any(map(columns.split_named, set(table.column(name))))), None
    )
    if name is None:
        return [""] * len(table)
    return table.parsed(name, parse, "Write train, val or test, or leave it blank.")


def published(manifest: Manifest, source: str, credit: str) -> Manifest:
    """Marked as a public data set's, whose patients are the same wherever they turn up."""
    stated = {"source": source, "modality": "xray"}
    return replace(
        manifest,
        patients=strings(patient and f"{source}-{patient}" for patient in manifest.patients),
        details={name: np.full(len(manifest), value, object) for name, value in stated.items()}
        | manifest.details,
        credit=credit,
    )
