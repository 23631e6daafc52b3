"""A folder for each class, with or without train, val and test folders above or below."""

import re
from pathlib import Path

from pleura.datasets.columns import split_named
from pleura.datasets.labels import from_names, tidy
from pleura.datasets.manifest import Manifest, Skipped
from pleura.datasets.matching import MASK_FOLDER, image_files, stem
from pleura.datasets.rows import strings
from pleura.errors import PleuraError

WRAPPERS = frozenset(("images", "imgs", "data", "dataset"))
PATIENT = re.compile(r"(?<![a-z])(patient|subject|case)[ _-]?\d+", re.IGNORECASE)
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
    if not places:
        found = "images, but no class folders and no label table" if skipped else "no images"
        raise PleuraError(
            f"{root} holds {found}. Give a folder for each class, or a table of path and label."
        )

    splits, names, inner = zip(*places.values(), strict=True)
    labels = from_names([(name,) for name in names])
    mask = strings(masks.get((*place, stem(file.name.lower())), "") for file, place in places.items())
    # Many numbered folders within the classes are patients or scans; a few could be batches or subtypes.
    numbered = {name for name in set(inner) if re.search(r"\d", name)}
    numbered = numbered if len(numbered) >= MANY_FOLDERS else set()
    patients = (
        name if name in numbered else _patient_in(f"{name}/{file.name}")
        for file, name in zip(places, inner, strict=True)
    )
    return Manifest(
        name=root.name,
        classes=labels.classes,
        exclusive=True,
        paths=strings(map(str, places)),
        labels=labels.values,
        patients=strings(patients),
        splits=strings(splits),
        details={"mask": mask} if any(mask) else {},
        skipped=tuple(skipped),
    )


def _place(folders: list[str], root: Path) -> tuple[str, str, str]:
    """The split, the class and the folder within the class; each empty if there is none."""
    folders = [name for name in folders if name.casefold() not in WRAPPERS]
    while folders[1:] and folders[0] == root.name:  # an archive unpacked into a folder of its own name
        folders = folders[1:]
    at = next((at for at, name in enumerate(folders) if split_named(name)), None)
    split = "" if at is None else split_named(folders[at])
    name, inner, *_ = *(folders if at is None else folders[at + 1 :] or folders[:at][-1:]), "", ""
    return split, tidy(name), inner


def _patient_in(text: str) -> str:
    return match[0] if (match := PATIENT.search(text)) else ""
