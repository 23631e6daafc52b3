"""From a manifest with a row for each line of a table to one with a row for each image."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pleura.classes import is_normal
from pleura.datasets.manifest import Manifest, Skipped, Strings


def strings(values: Iterable[str]) -> Strings:
    return np.fromiter(values, object)


def skip(manifest: Manifest, rows: NDArray[Any], reason: Callable[[str], str]) -> Manifest:
    """Move the rows of a mask to `skipped`, each with the reason for its path."""
    if not rows.any():
        return manifest
    skipped = (Skipped(path, reason(path)) for path in dict.fromkeys(manifest.paths[rows]))
    return replace(manifest.take(~rows), skipped=(*manifest.skipped, *skipped))


def keep_classes(manifest: Manifest, kept: Iterable[bool]) -> Manifest:
    columns = np.flatnonzero(list(kept))
    classes = tuple(manifest.classes[column] for column in columns)
    return replace(manifest, classes=classes, labels=manifest.labels[:, columns])


def without_normal(manifest: Manifest) -> Manifest:
    """As many-label data, in which a normal image is one with no class."""
    return replace(
        keep_classes(manifest, (not is_normal(name) for name in manifest.classes)), exclusive=False
    )


def merge_repeats(manifest: Manifest, *, add_up: bool) -> Manifest:
    """One row for an image that has several. Their findings add up, or else must agree.

    An image in two splits keeps a row in each, so that the leak is found and counted like any other.
    """
    if len(set(manifest.paths)) == len(manifest):
        return manifest
    index: dict[tuple[str, str], int] = {}
    keys = zip(manifest.paths, manifest.splits, strict=True)
    image = np.array([index.setdefault(key, len(index)) for key in keys])
    order = np.argsort(image, kind="stable")
    starts = np.flatnonzero(np.diff(image[order], prepend=-1))

    def first_given(column: Strings) -> Strings:
        merged = np.full(len(index), "", object)
        given = np.flatnonzero(column != "")
        images, first = np.unique(image[given], return_index=True)
        merged[images] = column[given[first]]
        return merged

    highest = np.fmax.reduceat(manifest.labels[order], starts)
    lowest = np.fmin.reduceat(manifest.labels[order], starts)
    merged = replace(
        manifest.take(order[starts]),
        labels=highest,
        patients=first_given(manifest.patients),
        details={name: first_given(column) for name, column in manifest.details.items()},
    )
    conflict = ((highest > lowest).sum(axis=1) > 0) & (not add_up)
    conflict[image[(manifest.patients != "") & (manifest.patients != merged.patients[image])]] = True
    return skip(merged, conflict, lambda path: f"{path} is listed twice, with different labels or patients")


def settle_names(manifest: Manifest, blank: str | None, *, many: bool = False) -> Manifest:
    """Decide whether labels that were given by name are exclusive, and skip the rows that make no sense."""
    normal = np.array([is_normal(name) for name in manifest.classes], bool)
    findings = manifest.labels[:, ~normal].sum(axis=1)
    called_normal = manifest.labels[:, normal].any(axis=1)
    unlabelled = manifest.labels.sum(axis=1) == 0
    conflict = called_normal & (manifest.labels.sum(axis=1) > 1)
    many = many or bool((findings[~conflict] > 1).any()) or (blank == "negative" and bool(unlabelled.any()))
    if many and (blank == "negative" or (blank is None and not normal.any())):
        unlabelled[:] = False
    manifest = skip(manifest, conflict, lambda path: f"{path} is labelled both normal and something else")
    manifest = skip(manifest, unlabelled[~conflict], lambda path: f"{path} has no label")
    return without_normal(manifest) if many else replace(manifest, exclusive=True)
