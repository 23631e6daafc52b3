"""The images among a folder's files."""

import errno
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from pleura.imaging.formats import format_of
from pleura.imaging.image import Series

# Files with these endings are taken unopened. If one is broken, the reader says so.
PICTURE_ENDINGS = (".png", ".jpg", ".jpeg", ".jfif", ".tif", ".tiff", ".bmp", ".webp", ".gif")
VOXEL_ENDINGS = (".nii", ".nii.gz", ".nrrd", ".nhdr", ".mha", ".mhd")
DICOM_ENDINGS = (".dcm", ".dicom", ".ima")
CLUTTER = {"__macosx", "@eadir", "$recycle.bin", "system volume information", "thumbs.db", "dicomdir"}
NOT_INPUTS = ".pleura-output"  # a file that marks its folder as holding drawn pictures
DIGITS = re.compile(r"[0-9]+")


def find_inputs(paths: Iterable[str | os.PathLike[str]]) -> list[Path | Series]:
    """Each named file as itself, and each folder's images, with its CT slices gathered into series."""
    found: list[Path | Series] = []
    for path in map(Path, paths):
        if not os.path.isdir(path):  # noqa: PTH112 - Path.is_dir raises where there is no permission
            found.append(path)
            continue
        for folder, files, dicoms in _walk(path, set()):
            found += _with_series(folder, files, dicoms)
    return found


def image_files(folder: str | os.PathLike[str]) -> list[Path]:
    """The images in and below a folder, each CT slice by itself."""
    found = []
    for _, files, dicoms in _walk(Path(folder), set()):
        if dicoms:
            from pleura.imaging.dicom_folder import holds_image

            files = [file for file in files if file not in dicoms or holds_image(file)]
        found += files
    return found


def is_clutter(name: str) -> bool:
    """Hidden files and folders, and those that operating systems and archives leave behind."""
    return name.startswith(".") or name.lower() in CLUTTER


def _with_series(folder: Path, files: list[Path], dicoms: set[Path]) -> Iterable[Path | Series]:
    if not dicoms:
        return files
    from pleura.imaging.dicom_folder import gather_series

    return gather_series(folder, files, dicoms)


def _walk(folder: Path, seen: set[Path]) -> Iterator[tuple[Path, list[Path], set[Path]]]:
    """Each folder, before those below it, with its candidate files and those of them that may be DICOM."""
    try:
        real = folder.resolve()
        if real in seen:
            return
        seen.add(real)
        with os.scandir(folder) as listing:
            entries = sorted((entry for entry in listing if not is_clutter(entry.name)), key=_natural)
    except OSError:
        yield folder, [folder], set()  # reading it names the cause
        return
    files, dicoms, folders = [], set(), []
    for entry in entries:
        path = folder / entry.name
        kind = _kind(entry, path)
        if kind == "folder":
            links_back = real.is_relative_to(path.resolve())  # which would bring in the neighbours
            if not links_back and not os.path.lexists(path / NOT_INPUTS):
                folders.append(path)
        elif kind:
            files.append(path)
            if kind == "DICOM":
                dicoms.add(path)
    yield folder, files, dicoms
    for below in folders:
        yield from _walk(below, seen)


def _kind(entry: os.DirEntry[str], path: Path) -> str | None:
    """Either "folder", a format's name, "image" for one that goes by its ending, or None for clutter."""
    name = entry.name.lower()
    try:
        if entry.is_dir():
            return "folder"
        if name.endswith(PICTURE_ENDINGS + VOXEL_ENDINGS):
            return "image"
        if name.endswith(DICOM_ENDINGS):
            return "DICOM" if entry.is_file() else "image"
        return format_of(path) if entry.is_file() else None
    except OSError as error:
        # A file that cannot be opened may be DICOM, unless its ending says otherwise.
        return None if error.errno == errno.ELOOP or path.suffix[1:].isalpha() else "image"


def _natural(entry: os.DirEntry[str]) -> tuple[str, str]:
    """2 before 10, and letter case last."""
    return DIGITS.sub(lambda digits: digits[0].zfill(24), entry.name.casefold()), entry.name
