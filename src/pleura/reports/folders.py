"""The folders of pictures and DICOM objects within an output folder."""

import re
from pathlib import Path

from pleura.imaging.discovery import NOT_INPUTS
from pleura.inference.results import Result

OWN_NAME = re.compile(r"[0-9]{5,}-[\w.]*-[0-9]{2,}-[\w.]*\.(jpg|dcm)")


def marked_folder(folder: Path) -> Path:
    """Make it, marked so that no later search takes its files for inputs."""
    if folder.exists() and not (folder / NOT_INPUTS).exists():
        raise FileExistsError(f"{folder.parent} already holds {folder.name}; choose another folder")
    folder.mkdir(exist_ok=True)
    (folder / NOT_INPUTS).touch()
    for left_by_a_broken_run in folder.iterdir():
        if OWN_NAME.fullmatch(left_by_a_broken_run.name):
            left_by_a_broken_run.unlink()
    return folder


def file_name(number: int, result: Result, index: int, subject: str, ending: str) -> str:
    """The input's number keeps files of equal names apart."""
    return f"{number:05}-{_slug(Path(result.path).stem)}-{index:02}-{_slug(subject)}{ending}"


def _slug(text: str) -> str:
    return re.sub(r"[^\w.]+", "_", text)[:28]
