"""A job's results appear together or not at all, so that a job that died can simply be run again."""

import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from pleura.storage import locked, new_folder

WRITING, WRITTEN = ".pleura-writing", ".pleura-written"


@contextmanager
def staged(out: str | os.PathLike[str], names: Sequence[str] = ()) -> Iterator[Path]:
    """A hidden folder whose content moves to `out` after the block. `names` are its unusual entries."""
    with locked(out if Path(out).is_dir() else new_folder(out)) as folder:
        shutil.rmtree(folder / WRITING, ignore_errors=True)
        _move_out(folder / WRITTEN)  # of a job that died in its last moment
        _check_free(folder, names)
        (folder / WRITING).mkdir()
        try:
            yield folder / WRITING
            (folder / WRITING).rename(folder / WRITTEN)
        finally:
            shutil.rmtree(folder / WRITING, ignore_errors=True)
        _move_out(folder / WRITTEN)


def _move_out(stage: Path) -> None:
    """The report goes last: where it is, everything is."""
    if stage.is_dir():
        for entry in sorted(stage.iterdir(), key=lambda entry: entry.name == "report.html"):
            if os.path.lexists(target := stage.with_name(entry.name)):
                raise FileExistsError(f"{stage.parent} already holds {entry.name}; the new one is in {stage}")
            entry.rename(target)
        stage.rmdir()


def _check_free(folder: Path, names: Sequence[str]) -> None:
    new_folder(folder)
    if taken := [name for name in names if os.path.lexists(folder / name)]:
        raise FileExistsError(f"{folder} already holds {taken[0]}; choose another folder")
