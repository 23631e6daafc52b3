"""From the names that a table gives to the files on disk, never by guess."""

# Paths stay strings here, since pathlib is several times slower.
# ruff: noqa: PTH110, PTH113, PTH117, PTH118, PTH208

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from pathlib import Path

from pleura.datasets.loading.table import ENDINGS, QUOTED
from pleura.imaging.discovery import image_files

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
    on_top: set[str] = set()  # after one miss, a listing tells sooner which paths cannot be there
    for name in dict.fromkeys(filter(None, names)):
        written = name.replace("\\", "/")
        path = os.path.normpath(written if os.path.isabs(written) else prefix + written)
        hopeless = on_top and path == prefix + written and _fold(written.partition("/")[0]) not in on_top
        if not hopeless and os.path.exists(path):
            found[name] = path
            continue
        on_top = on_top or set(map(_fold, _listing(prefix)))
        if written.startswith(own_name) and os.path.isfile(below := prefix + written[len(own_name) :]):
            found[name] = os.path.normpath(below)
        else:
            lost[name] = path
    if not lost:
        return found, {}

    inside = _finder((str(file)[len(prefix) :] for file in image_files(root)), key, masks)
    beside = cache(lambda folder: _finder(filter(_is_image, _listing(folder)), key, masks))
    reasons, moved = {}, {}
    for name, path in lost.items():
        wanted = _fold(name)
        options = [prefix + file for file in inside(wanted)[:2]]
        if not path.startswith(prefix):
            folder = path.rpartition(os.sep)[0] + os.sep
            options = [folder + file for file in beside(folder)(wanted.rpartition("/")[2])[:2]] or options
        if len(options) == 1:
            moved[name] = options[0]
        elif options:
            reasons[name] = f"{name} could be {options[0]} or {options[1]}; give its folder and extension"
        else:
            reasons[name] = f"{name[:QUOTED]} is not found under {root}"

    owners = {path: name for name, path in (moved | found).items()}
    for name, path in moved.items():
        if (other := owners[path]) != name and _fold(other) != _fold(name):
            for rival in {name, other} - found.keys():
                reasons[rival] = f"{name} and {other} cannot both be {path}"
    return found | {name: path for name, path in moved.items() if name not in reasons}, reasons


def _fold(path: str) -> str:
    """Paths that Windows or macOS would take for the same are equal."""
    return unicodedata.normalize("NFC", path).casefold().replace("\\", "/").removeprefix("./")


def _finder(files: Iterable[str], key: Callable[[str], str], masks: bool) -> Callable[[str], Sequence[str]]:
    """Gives the files that a folded path may mean."""
    namesakes: dict[str, list[str]] = defaultdict(list)
    is_left_out = cache(lambda folder: not masks and any(map(MASK_FOLDER.search, folder.split("/"))))
    for file in files:
        folder, _, name = _fold(file).rpartition("/")
        if not is_left_out(folder):
            namesakes[_unpadded(key(name))].append(file)
    shared_index = cache(lambda last: _index(namesakes[last], last))

    def find(wanted: str) -> Sequence[str]:
        last = _unpadded(key(wanted.rpartition("/")[2]))
        same = namesakes.get(last, [])
        if len(same) == 1 and f"/{_fold(same[0])}".endswith(f"/{wanted}"):  # the usual case
            return same
        return _best(wanted.split("/"), shared_index(last) if len(same) > 1 else _index(same, last), key)

    return find


def _index(files: Iterable[str], last: str) -> dict[str, list[str]]:
    """Files of one name by their path without extension, and under `*/` by each end of that path."""
    index = defaultdict(list)
    for file in files:
        index[f"{_fold(file).rpartition('/')[0]}/{last}"].append(file)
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


def _is_image(name: str) -> bool:
    return bool(EXTENSION.search(name.lower()))


def _listing(folder: str) -> list[str]:
    try:
        return os.listdir(folder)
    except (OSError, ValueError):
        return []
