"""From the image names in a table of scores to the images of the data, never by guess."""

import os
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from pleura.datasets.loading.columns import split_named
from pleura.datasets.loading.matching import stem
from pleura.errors import PleuraError

Steps = tuple[str, ...]
"""A path from its end: the file's name without extension, its folder, that one's folder and so on."""


def match_names(names: Iterable[str], paths: Iterable[str], file: Path) -> dict[str, str]:
    """For each name in the table `file` that is one of the paths, that path. No image is opened.

    A name is a path from the table's folder, or else stands for the image whose path ends most like it.
    """
    known, beside = dict.fromkeys(paths), f"{file.absolute().parent}{os.sep}"

    @cache
    def ends(length: int) -> dict[Steps, list[str]]:
        grouped = defaultdict(list)
        for path in known:
            grouped[_steps(path)[:length]].append(path)
        return grouped

    @cache
    def folders(place: int) -> set[Steps]:
        return {end[place:] for end in ends(place + 1)}

    def closest(name: str) -> tuple[list[str], float]:
        """The images that it may be, and in how many steps they agree: without end, if in all it has."""
        whole = os.path.normpath(os.path.join(beside, name))  # noqa: PTH118
        if whole in known:
            return [whole], float("inf")
        steps, length = _steps(name), 1
        found = ends(1).get(steps[:1], [])
        while len(found) > 1 and length < len(steps) and steps[: length + 1] in ends(length + 1):
            length += 1
            found = ends(length)[steps[:length]]
        if len(found) > 1:  # a.png and a.jpg, or 7.png and 007.png
            found = _same_file_name(name, found) or found
        for place, (ours, theirs) in enumerate(zip(steps, _steps(found[0]) if found else (), strict=False)):
            if ours != theirs:
                # normal/1.png is not covid/1.png, and train/1.png is not test/1.png.
                elsewhere = (ours,) in folders(place) or len(
                    {split_named(ours), split_named(theirs), ""}
                ) == 3
                return [] if elsewhere else found, place
        return found, float("inf")

    matched, best = {}, defaultdict[str, float](float)
    for name in dict.fromkeys(filter(None, names)):
        found, agreement = closest(name)
        if len(found) > 1:
            raise PleuraError(
                f"{file}: {name} could be {found[0]} or {found[1]}. Give its folder and extension."
            )
        if found:
            matched[name] = found[0], agreement
            best[found[0]] = max(best[found[0]], agreement)
    return {name: path for name, (path, agreement) in matched.items() if agreement == best[path]}


def _parts(path: str) -> list[str]:
    """Equal for paths that Windows or macOS would take for the same."""
    folded = unicodedata.normalize("NFC", path).casefold().replace("\\", "/")
    return [part for part in reversed(folded.split("/")) if part not in ("", ".")] or [""]


def _steps(path: str) -> Steps:
    name, *folders = _parts(path)
    name = stem(name)
    return name.lstrip("0") if name.isdigit() else name, *folders  # a spreadsheet turns 007 into 7


def _same_file_name(name: str, paths: list[str]) -> list[str]:
    """Of images in one folder, those that are spelled as the name is."""
    if len(paths) > 20 or len({_steps(path) for path in paths}) > 1:
        return []
    own, files = _parts(name)[0], {path: _parts(path)[0] for path in paths}
    return [path for path in paths if files[path] == own] or [p for p in paths if stem(files[p]) == own]
