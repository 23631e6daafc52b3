"""Writing results so that nothing is lost and no half-written file passes for a whole one."""

import errno
import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

RESULT_NAMES = (
    *("report.html", "results.jsonl", "results.csv", "nodules.csv"),
    *("model.pleura", "split.csv", "metrics.json", "predictions.csv", "plots", "audit.json", "cases.json"),
    "run.json",
)
LOCK = ".pleura-lock"
_PARTIAL = re.compile(r"\..+\.[0-9]+\.partial")


@contextmanager
def replacing(path: Path, *, durable: bool = False) -> Iterator[Path]:
    """A temporary path that becomes `path` once the block has finished.

    A `durable` file is whole after a power cut too, at the price of waiting for the disk.
    """
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        yield partial
        if durable:
            sync(partial)
        partial.replace(path)
        if durable:
            with suppress(OSError):  # Windows and some network drives cannot sync a folder
                sync(path.parent)
    finally:
        partial.unlink(missing_ok=True)


def sync(path: Path) -> None:
    """Wait until the file is on the disk."""
    descriptor = os.open(path, os.O_RDONLY if path.is_dir() else os.O_RDWR)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def write_text(path: Path, text: str) -> None:
    with replacing(path, durable=True) as partial:
        partial.write_text(text, encoding="utf-8", errors="backslashreplace")


def write_json(path: Path, content: Any) -> None:
    write_text(path, json.dumps(content, indent=1, ensure_ascii=False, allow_nan=False) + "\n")


def cache_folder() -> Path:
    """Only this user can read it."""
    import platformdirs

    folder = Path(os.environ.get("PLEURA_CACHE") or platformdirs.user_cache_dir("pleura")).absolute()
    with _writable(folder, "set PLEURA_CACHE to another folder"):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not os.access(folder, os.W_OK):
            raise OSError(errno.EACCES, os.strerror(errno.EACCES))
    return folder


@contextmanager
def _writable(folder: Path, advice: str = "choose another folder") -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.EACCES, errno.EPERM, errno.EROFS):
            raise
        raise PermissionError(f"{folder} cannot be written ({error.strerror}); {advice}") from error


def new_folder(path: str | os.PathLike[str]) -> Path:
    """Make the folder for a job's results, unless they would replace files that are there."""
    folder = Path(path)
    if folder.is_file():
        raise FileExistsError(f"{folder} is a file; choose a folder")
    if taken := [name for name in RESULT_NAMES if os.path.lexists(folder / name)]:
        raise FileExistsError(f"{folder} already holds {taken[0]}; choose another folder")
    with _writable(folder):
        folder.mkdir(parents=True, exist_ok=True)
    return folder


@contextmanager
def claimed(path: str | os.PathLike[str]) -> Iterator[Path]:
    """A `new_folder` that is `locked` for the block."""
    with locked(new_folder(path)) as folder:
        yield new_folder(folder)  # again, since another job may have finished meanwhile


@contextmanager
def locked(path: str | os.PathLike[str], *, wait: bool = False) -> Iterator[Path]:
    """A folder that no other job writes during the block. The lock dies with its process."""
    from filelock import FileLock, Timeout

    folder = Path(path)
    try:
        with _writable(folder):
            folder.mkdir(parents=True, exist_ok=True)
            lock = FileLock(folder / LOCK, thread_local=False).acquire(blocking=wait)
    except Timeout:
        raise FileExistsError(f"Another job is writing to {folder}; wait, or choose another folder") from None
    with lock:
        try:
            clear_partials(folder)
            yield folder
        finally:
            with suppress(OSError):  # while it is held, so that a waiting job starts over on a new file
                (folder / LOCK).unlink()


def clear_partials(folder: Path) -> None:
    """Remove what killed writers left. No one else may be writing there."""
    for name in filter(_PARTIAL.fullmatch, os.listdir(folder)):  # noqa: PTH208
        (folder / name).unlink(missing_ok=True)
