"""DATA, in any layout, to one manifest."""

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from pleura.classes import class_key
from pleura.datasets.loading.labels import Policy
from pleura.datasets.loading.layouts import read_data
from pleura.datasets.loading.pooling import patient_key, pooled, renamed
from pleura.datasets.loading.rows import strings
from pleura.datasets.manifest import Manifest
from pleura.errors import PleuraError

Data = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]


def load_data(
    data: Data, *, rename: Mapping[str, str] | None = None, uncertain: str = "mask", blank: str | None = None
) -> Manifest:
    """Read tables, folders of class folders or public data sets, and pool them. No image is decoded.

    `rename` maps class names: several may merge, and an empty name drops the class.
    `uncertain` (mask, negative, positive) is what -1 stands for, and `blank` (mask, negative)
    what an empty cell does; by default, what it means in the layout.
    """
    policy = Policy(uncertain, blank)
    given = [data] if isinstance(data, str | os.PathLike) else data
    # Links are not followed: a linked table's images lie beside the link.
    paths = list(dict.fromkeys(Path(os.path.normpath(Path(path).expanduser().absolute())) for path in given))
    if not paths:
        raise PleuraError("No data is given.")
    parts = {origin: part for path in paths for origin, part in read_data(path, policy).items()}
    for path in paths:
        _check_images(path, [part for origin, part in parts.items() if origin.is_relative_to(path)])

    names = _checked_names(rename or {}, [name for part in parts.values() for name in part.classes])
    parts = {origin: renamed(part, names) for origin, part in parts.items()}
    manifest = pooled(parts) if len(parts) > 1 else next(iter(parts.values()))
    name = " + ".join(path.name for path in paths)
    _check_images(name, [manifest])
    if not manifest.classes:
        raise PleuraError(f"{name} has no class left: its images are normal, or their classes are dropped.")
    return _consistent(replace(manifest, name=name))


def _check_images(name: object, parts: Sequence[Manifest]) -> None:
    if not any(map(len, parts)):
        skipped = [row for part in parts for row in part.skipped]
        first = f" The first: {skipped[0].reason}." if skipped else ""
        raise PleuraError(f"None of the {len(skipped):,} images of {name} can be used.{first}")


def _checked_names(rename: Mapping[str, str], classes: Sequence[str]) -> dict[str, str]:
    known = {class_key(name): name for name in classes}
    for old in rename:
        if class_key(old) not in known:
            raise PleuraError(
                f"There is no class {old!r} to rename. The data has {', '.join(known.values())}."
            )
    return {class_key(old): new for old, new in rename.items()}


def _consistent(manifest: Manifest) -> Manifest:
    """With one spelling for each patient, and boxes only of its own images and classes."""
    spelled: dict[str, str] = {}
    patients = {
        name: spelled.setdefault(patient_key(name), name)
        for name, _ in Counter(manifest.patients).most_common()
    }
    classes = {class_key(name): name for name in manifest.classes}
    boxes = {
        path: [
            box._replace(finding=classes[key])
            for box in dict.fromkeys(manifest.boxes[path])
            if (key := class_key(box.finding)) in classes
        ]
        for path in manifest.paths
        if path in manifest.boxes
    }
    return replace(
        manifest,
        patients=strings(map(patients.__getitem__, manifest.patients)),
        boxes={path: found for path, found in boxes.items() if found},
    )
