"""The names within an output folder, and its folders of pictures and DICOM objects."""

import os
import re
from collections.abc import Container
from pathlib import Path

from pleura.imaging.discovery import NOT_INPUTS
from pleura.inference.results import Result
from pleura.storage import clear_partials

TABLES, REPORT = ("results.jsonl", "results.csv", "nodules.csv"), "report.html"
OVERLAYS, DICOM = "overlays", "dicom"
LEFT_OUT = "left-out.txt"
OWN_NAME = re.compile(r"[0-9]{5,}-[\w.]*-[0-9]{2,}-[\w.]*\.(jpg|dcm)")


def marked_folder(folder: Path) -> Path:
    """Make it, marked so that no later search takes its files for inputs."""
    if folder.is_file() or (folder.exists() and any(folder.iterdir()) and not is_marked(folder)):
        raise FileExistsError(f"{folder.parent} already holds {folder.name}; choose another folder")
    folder.mkdir(exist_ok=True)
    (folder / NOT_INPUTS).touch()
    return folder


def is_marked(folder: Path) -> bool:
    return (folder / NOT_INPUTS).exists()


def sweep(folder: Path, keep: Container[str] = ()) -> None:
    """Remove what broken runs left in a marked folder. The files to `keep` are given as "folder/name"."""
    clear_partials(folder)
    for name in os.listdir(folder):  # noqa: PTH208
        if f"{folder.name}/{name}" not in keep and (OWN_NAME.fullmatch(name) or name == LEFT_OUT):
            (folder / name).unlink()


def file_name(number: int, result: Result, index: int, subject: str, ending: str) -> str:
    """The input's number keeps files of equal names apart."""
    return f"{number:05}-{_slug(Path(result.path).stem)}-{index:02}-{_slug(subject)}{ending}"


def renumbered(name: str, number: int) -> str:
    """A `file_name`, with or without its folder, for another place among the inputs."""
    return re.sub(r"[0-9]{5,}(?=-)", f"{number:05}", name, count=1)


def _slug(text: str) -> str:
    return re.sub(r"[^\w.]+", "_", text)[:28]
