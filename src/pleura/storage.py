"""Writing results so that nothing is lost and no half-written file passes for a whole one."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

RESULT_NAMES = (
    *("report.html", "results.jsonl", "results.csv", "nodules.csv"),
    *("model.pleura", "split.csv", "metrics.json", "predictions.csv", "plots", "audit.json", "cases.json"),
)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A temporary path that becomes `path` once the block has finished."""
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as partial:
        partial.write_text(text, encoding="utf-8", errors="backslashreplace")


def write_json(path: Path, content: Any) -> None:
    write_text(path, json.dumps(content, indent=1, ensure_ascii=False, allow_nan=False) + "\n")


def cache_folder() -> Path:
    """Only this user can read it."""
    import platformdirs

    folder = Path(os.environ.get("PLEURA_CACHE") or platformdirs.user_cache_dir("pleura")).absolute()
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder


def new_folder(path: str | os.PathLike[str]) -> Path:
    """Make the folder for a job's results, unless they would replace files that are there."""
    folder = Path(path)
    if folder.is_file():
        raise FileExistsError(f"{folder} is a file; choose a folder")
    if taken := [name for name in RESULT_NAMES if os.path.lexists(folder / name)]:
        raise FileExistsError(f"{folder} already holds {taken[0]}; choose another folder")
    folder.mkdir(parents=True, exist_ok=True)
    return folder
