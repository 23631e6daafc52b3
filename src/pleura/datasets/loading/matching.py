"""From the names that a table gives to the files on disk, never by guess."""

# Paths stay strings here, since pathlib is several times slower.
# ruff: noqa: PTH110, PTH113, PTH117, PTH118

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path

from pleura.imaging.discovery import DICOM_ENDINGS, PICTURE_ENDINGS, VOXEL_ENDINGS, image_files

ENDINGS = PICTURE_ENDINGS + VOXEL_ENDINGS + DICOM_ENDINGS
EXTENSION = re.compile(f"({'|'.join(map(re.escape, ENDINGS))})$")
MASK_FOLDER = re.compile(r"(^|[ _-])masks?$", re.IGNORECASE)


def stem(name: str) -> str:
    return EXTENSION.sub("", name)


def match_files(
    names: Iterable[str], root: Path, *, masks: bool = False, key: Callable[[str], str] = stem
) -> tuple[dict[str, str], dict[str, str]]:
    """The absolute path of each name that has one file, and the reason for each that has none or several.

    A name that is no path from `root` is looked up among the images under it, by `key`.
    """
    found, lost = {}, {}
    prefix, own_name = os.path.join(root, ""), f"{root.name}/"
    for name in dict.fromkeys(filter(None, names)):
        written = name.replace("\\", "/")
        path = os.path.normpath(written if os.path.isabs(written) else prefix + written)
        if os.path.exists(path):
            found[name] = path
        elif written.startswith(own_name) and os.path.isfile(below := prefix + written[len(own_name) :]):
            found[name] = os.path.normpath(below)
        else:
            lost[name] = path
    if not lost:
        return found, {}

    inside = _index((str(file)[len(prefix) :] for file in image_files(root)), key, masks)
    beside = cache(lambda folder: _index(_listing(folder), key, masks))
    reasons, moved = {}, {}
    for name, path in lost.items():
        wanted = _fold(name).split("/")
        options = [prefix + file for file in _best(wanted, inside, key)]
        if not path.startswith(prefix):
            folder = path.rpartition(os.sep)[0] + os.sep
            options = [folder + file for file in _best(wanted[-1:], beside(folder), key)] or options
        if len(options) == 1:
            moved[name] = options[0]
        elif options:
            reasons[name] = f"{name} could be {options[0]} or {options[1]}; give its folder and extension"
        else:
            reasons[name] = f"{name} is not found under {root}"

    owners = {path: name for name, path in (moved | found).items()}
    for name, path in moved.items():
        if _fold(other := owners[path]) != _fold(name):
            for rival in {name, other} - found.keys():
                reasons[rival] = f"{name} and {other} cannot both be {path}"
    return found | {name: path for name, path in moved.items() if name not in reasons}, reasons


def _fold(path: str) -> str:
    """Paths that Windows or macOS would take for the same are equal."""
    return unicodedata.normalize("NFC", path).casefold().replace("\\", "/").removeprefix("./")


def _index(files: Iterable[str], key: Callable[[str], str], masks: bool) -> dict[str, list[str]]:
    """Files by their path without extension, and under `*/` by each end of that path."""
    index = defaultdict(list)
    is_left_out = cache(lambda folder: not masks and any(map(MASK_FOLDER.search, folder.split("/"))))
    for file in files:
        folder, _, name = _fold(file).rpartition("/")
        if not is_left_out(folder):
            index[f"{folder}/{_unpadded(key(name))}"].append(file)
    for whole, same in list(index.items()):
        while whole := whole.partition("/")[2]:
            index[f"*/{whole}"] += same
    return index


def _best(wanted: list[str], index: dict[str, list[str]], key: Callable[[str], str]) -> list[str]:
    """The files whose path ends as the wanted one does, or else is the longest end of it."""
    *folders, name = wanted
    last = _unpadded(key(name))
    whole = "/".join((*folders, last))
    ends = (f"{'/'.join(folders[start:])}/{last}" for start in range(len(folders) + 1))
    files = index.get(next(ends)) or index.get(f"*/{whole}") or next(filter(None, map(index.get, ends)), [])
    if len(files) > 20:
        return files  # too many to tell apart
    names = {file: _fold(file).rpartition("/")[2] for file in files}
    return (
        [file for file in files if names[file] == name]
        or [file for file in files if key(names[file]) == key(name)]
        or (files if name.isdigit() else [])  # a spreadsheet turns 007 into 7
    )


def _unpadded(name: str) -> str:
    return name.lstrip("0") or "0" if name.isdigit() else name


def _listing(folder: str) -> list[str]:
    try:
        return [file.name for file in Path(folder).iterdir() if EXTENSION.search(file.name.lower())]
    except (OSError, ValueError):
        return []
