"""Several data sets as one, under one list of classes."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from pleura.classes import class_key, is_normal
from pleura.datasets.loading.columns import split_named, split_within, words
from pleura.datasets.loading.labels import class_names, tidy
from pleura.datasets.loading.rows import merge_repeats, strings, without_normal
from pleura.datasets.manifest import Manifest, Strings, TrueBox

# Ids that any two sites could both have counted up to, unlike `nih-5`, a record number or a UID.
SERIAL = re.compile(r"([a-z]{0,2}|pat|pid|sub|subj|patient|subject|person|case|block)[ _-]?\d{1,6}")
PLAIN_WORDS = frozenset(("labels", "label", "data", "metadata", "annotations", "csv", "tsv", "xlsx", "gz"))


def renamed(manifest: Manifest, names: Mapping[str, str]) -> Manifest:
    """With classes renamed, merged, or dropped by an empty name. `names` goes by class key."""
    new = [tidy(names.get(class_key(name), name)) for name in manifest.classes]
    if new == list(manifest.classes):
        return manifest
    if not manifest.exclusive:
        new = ["" if is_normal(name) else name for name in new]
    classes = class_names(filter(None, new))
    labels = np.zeros((len(manifest), len(classes)), np.float32)
    for column, key in enumerate(classes):
        merged = manifest.labels[:, [class_key(name) == key for name in new]]
        labels[:, column] = np.where((merged == 1).any(axis=1), 1, merged.max(axis=1))
    new_name = dict(zip(manifest.classes, new, strict=True))
    boxes = {
        path: [box._replace(finding=new_name.get(box.finding, "")) for box in found]
        for path, found in manifest.boxes.items()
    }
    manifest = replace(manifest, classes=tuple(classes.values()), labels=labels, boxes=boxes)
    dropped = (labels.sum(axis=1) == 0) & manifest.exclusive
    return manifest.take(~dropped)


def pooled(parts: Mapping[Path, Manifest]) -> Manifest:
    """One manifest of those read from several tables or folders."""
    manifests = list(parts.values())
    exclusive = all(manifest.exclusive for manifest in manifests)
    kept = (part if exclusive or not part.exclusive else without_normal(part) for part in manifests)
    classes = class_names(name for part in kept for name in part.classes)
    sources = _source_names(list(parts))

    def detail(name: str) -> Strings:
        return np.concatenate(
            [
                _filled(part.details.get(name), sources[path] if name == "source" else "", len(part))
                for path, part in parts.items()
            ]
        )

    boxes: dict[str, list[TrueBox]] = defaultdict(list)
    for part in manifests:
        for path, found in part.boxes.items():
            boxes[path] += found
    manifest = Manifest(
        name=" + ".join(dict.fromkeys(part.name for part in manifests)),
        classes=tuple(classes.values()),
        exclusive=exclusive,
        paths=np.concatenate([part.paths for part in manifests]),
        labels=np.concatenate([_widened(part, list(classes), exclusive) for part in manifests]),
        patients=np.concatenate(_patients_apart(parts, sources)),
        splits=np.concatenate([_splits(path, part) for path, part in parts.items()]),
        details={name: detail(name) for name in sorted({"source"}.union(*(p.details for p in manifests)))},
        boxes=dict(boxes),
        skipped=tuple(dict.fromkeys(row for part in manifests for row in part.skipped)),
        credit="; ".join(dict.fromkeys(part.credit for part in manifests if part.credit)),
    )
    return merge_repeats(manifest, add_up=False)


def _is_plain(word: str) -> bool:
    return word in PLAIN_WORDS or bool(split_named(word))


def patient_key(patient: str) -> str:
    """Equal for `P007` and `p7`, which a spreadsheet or a typist makes of one id."""
    return re.sub(r"(?<!\d)0+(?=\d)", "", patient.casefold())


def _widened(part: Manifest, keys: Sequence[str], exclusive: bool) -> NDArray[np.float32]:
    """Labels for all classes. Of one that the part lacks nothing is known, unless the image is normal."""
    labels = np.full((len(part), len(keys)), 0 if exclusive else np.nan, np.float32)
    for name, column in zip(part.classes, part.labels.T, strict=True):
        if part.exclusive and is_normal(name):
            labels[column == 1] = 0
    for name, column in zip(part.classes, part.labels.T, strict=True):
        if class_key(name) in keys:
            labels[:, keys.index(class_key(name))] = column
    return labels


def _filled(column: Strings | None, default: str, length: int) -> Strings:
    return np.full(length, default, object) if column is None else np.where(column == "", default, column)


def _splits(path: Path, part: Manifest) -> Strings:
    """A part with no split of its own may be one, as `test.csv` or `val/labels.csv` is."""
    if any(part.splits):
        return part.splits
    named = split_within(path.name) or ("" if path.is_dir() else split_named(path.parent.name))
    return np.full(len(part), named, object)


def _home(path: Path) -> Path:
    """The folder of the data set to which a table or folder belongs."""
    folder = path if path.is_dir() else path.parent
    return folder.parent if split_within(folder.name) else folder


def _source_names(paths: Sequence[Path]) -> dict[Path, str]:
    """A table's own name if that says something, else its data set's. Never one name for two data sets."""
    names = {
        path: _home(path).name if all(map(_is_plain, words(path.name))) else _bare_name(path)
        for path in paths
    }
    homes: dict[str, list[Path]] = defaultdict(list)
    for path, name in names.items():
        if _home(path) not in homes[name]:
            homes[name].append(_home(path))
    return {
        path: name if len(homes[name]) == 1 else f"{name}-{homes[name].index(_home(path)) + 1}"
        for path, name in names.items()
    }


def _bare_name(path: Path) -> str:
    """`clinic` for `clinic_train.csv`."""
    name = path.name if path.is_dir() else path.name.partition(".")[0]
    return re.sub(r"[^\W_]+", lambda word: "" if split_named(word[0]) else word[0], name).strip(" _-")


def _patients_apart(parts: Mapping[Path, Manifest], sources: Mapping[Path, str]) -> list[Strings]:
    """Serial numbers that occur in two data sets get their source's name in front."""
    homes = {path: _home(path) for path in parts}
    prefixes = {homes[path]: sources[path] for path in reversed(list(parts))}
    seen: dict[str, set[Path]] = defaultdict(set)
    for path, part in parts.items():
        for key in filter(SERIAL.fullmatch, map(patient_key, set(part.patients))):
            seen[key].add(homes[path])
    clashes = cache(lambda patient: len(seen.get(patient_key(patient), ())) > 1)
    return [
        strings(f"{prefixes[homes[path]]}-{name}" if clashes(name) else name for name in part.patients)
        for path, part in parts.items()
    ]
