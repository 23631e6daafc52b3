"""A folder for each class, with or without train, val and test folders above or below."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from pleura.datasets.loading import columns
from pleura.datasets.loading.labels import from_names, tidy
from pleura.datasets.loading.layouts import plain
from pleura.datasets.loading.matching import MASK_FOLDER, match_files, stem
from pleura.datasets.loading.rows import strings
from pleura.datasets.loading.table import Table
from pleura.datasets.manifest import Manifest, Skipped
from pleura.imaging.discovery import image_files

WRAPPERS = frozenset(("images", "imgs", "data", "dataset"))
PATIENT = re.compile(r"(?<![a-z])(patient|subject|person|case)[ _-]?\d+", re.IGNORECASE)
KERMANY = re.compile(r"person\d+(?=_bacteria|_virus)|(NORMAL2-)?IM-\d+|(BACTERIA|VIRUS|NORMAL)-\d+(?=-\d)")
MANY_FOLDERS = 10


def read(root: Path) -> Manifest:
    places: dict[Path, tuple[str, str, str]] = {}
    masks: dict[tuple[str, ...], str] = {}
    skipped = []
    for file in image_files(root):
        folders = file.parts[len(root.parts) : -1]
        place = _place([name for name in folders if not MASK_FOLDER.search(name)], root)
        if any(map(MASK_FOLDER.search, folders)):
            masks[(*place, stem(file.name.lower()))] = str(file)
        elif place[1]:
            places[file] = place
        else:
            skipped.append(Skipped(str(file), f"{file} is in no class folder"))

    splits, names, inner = ([place[part] for place in places.values()] for part in range(3))
    labels = from_names([(name,) for name in names])
    mask = strings(masks.get((*place, stem(file.name.lower())), "") for file, place in places.items())
    return Manifest(
        name=root.name,
        classes=labels.classes,
        exclusive=True,
        paths=strings(map(str, places)),
        labels=labels.values,
        patients=strings(_patients([file.name for file in places], inner)),
        splits=strings(splits),
        details={"mask": mask} if any(mask) else {},
        skipped=tuple(skipped),
    )


def _place(folders: list[str], root: Path) -> tuple[str, str, str]:
    """The split, the class and the folder within the class; each empty if there is none."""
    folders = [name for name in folders if name.casefold() not in WRAPPERS]
    while folders[1:] and folders[0] == root.name:  # an archive unpacked into a folder of its own name
        folders = folders[1:]
    at = next((at for at, name in enumerate(folders) if columns.split_named(name)), None)
    split = "" if at is None else columns.split_named(folders[at])
    name, inner, *_ = *(folders if at is None else folders[at + 1 :] or folders[:at][-1:]), "", ""
    return split, tidy(name), inner


def _patients(files: Sequence[str], folders: Sequence[str]) -> list[str]:
    """The patients that the names of the files, or of their folders within the class, give away."""
    # `IM-0001` alone is also what a common viewer calls any export.
    is_kermany = any(KERMANY.match(file) for file in files if not file.startswith("IM-"))
    # Many numbered folders are patients or scans; a few could be batches or subtypes.
    numbered = {folder for folder in set(folders) if re.search(r"\d", folder)}

    def patient(file: str, folder: str) -> str:
        if is_kermany and (child := KERMANY.match(file)):
            return f"kermany-{child[0]}"
        if named := PATIENT.search(f"{folder}/{file}"):
            return named[0]
        return folder if folder in numbered and len(numbered) >= MANY_FOLDERS else ""

    return list(map(patient, files, folders))


def with_patients(manifest: Manifest, table: Table) -> Manifest:
    """With the patients of a table that lies beside the class folders and has no labels."""
    if table.find(*columns.PATIENT) in (None, table.find(*columns.FILE)):
        return manifest
    files = table.column(*columns.FILE)
    found, _ = match_files(files, table.file.parent)
    given = dict(zip(map(found.get, files), plain.known(table.column(*columns.PATIENT)), strict=True))
    rows = zip(manifest.paths, manifest.patients, strict=True)
    return replace(manifest, patients=strings(given.get(path) or patient for path, patient in rows))
