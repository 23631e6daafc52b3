"""A study's folder. It keeps each finished trial, so that a study that was stopped goes on where it was."""

import json
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from pleura import __version__
from pleura.datasets.manifest import Manifest
from pleura.errors import PleuraError
from pleura.evaluation.metrics import Scores
from pleura.progress import say
from pleura.reports.study import STUDY_FILES
from pleura.storage import clear_partials, locked, new_folder, replacing, write_json
from pleura.studies.cohort import digest, fingerprint

RECORD, TRIALS = "study.json", "trials"
_ARRAYS = ("labels", "probabilities", "positive")
_FIELDS = ("classes", "reliable", "exclusive")


class Trial(NamedTuple):
    """One model's answers on one set of images."""

    scores: Scores
    facts: dict[str, Any]
    """Whatever else its study shows of it, such as seconds."""


@dataclass(frozen=True)
class Folder:
    path: Path
    record: dict[str, Any]
    """What makes this the study that it is: its kind, data, recipe and settings."""
    asked: list[str]
    """The folds, values or models that it was asked for. Running it again may add to them."""

    def file(self, key: Any, suffix: str) -> Path:
        """Where the thing so described is kept. The name follows from the study's data and settings too."""
        return self.path / TRIALS / f"{digest([__version__, self.record, key])}{suffix}"

    def trial(self, title: str, key: Any, work: Callable[[], Trial], suffix: str = ".npz") -> Trial:
        """The stored trial, or else the work's. `key` must hold all that the result depends on."""
        file = self.file(key, suffix)
        say(f"{title}: done before" if file.exists() else title)
        if not file.exists():
            _save(work(), file)
        return _open(file)


@contextmanager
def study_folder(
    out: str | os.PathLike[str],
    kind: str,
    manifest: Manifest,
    about: dict[str, Any],
    asked: Iterable[str] = (),
) -> Iterator[Folder]:
    """A new folder, or that of this very study."""
    if not Path(out, RECORD).is_file():
        new_folder(out)
        if taken := [name for name in (*STUDY_FILES, TRIALS) if os.path.lexists(Path(out, name))]:
            raise FileExistsError(f"{out} already holds {taken[0]}; choose another folder")
    with locked(out) as path:
        record = json.loads(json.dumps({"study": kind, "data": fingerprint(manifest), **about}, default=str))
        folder = Folder(path, record, list(asked))
        _check_is_own(path, record)
        _check_only_grows(folder)
        write_json(path / RECORD, record)
        (path / TRIALS).mkdir(exist_ok=True)
        clear_partials(path / TRIALS)
        yield folder


def _check_is_own(path: Path, record: dict[str, Any]) -> None:
    if not (path / RECORD).exists():
        return
    try:
        there = json.loads((path / RECORD).read_bytes())
        kind, _ = there["study"], there["data"]
    except (ValueError, TypeError, KeyError):
        raise FileExistsError(
            f"{path} holds a {RECORD} that is not Pleura's; choose another folder"
        ) from None
    # A start that failed before any trial, say on a wrong setting, has nothing to lose.
    has_results = any((path / TRIALS).glob("*.npz")) or any((path / name).exists() for name in STUDY_FILES)
    if has_results and there != record:
        other = next(key for key in (*record, *there) if record.get(key) != there.get(key))
        what = "" if other == "study" else f" that differs in its {other}"
        raise FileExistsError(f"{path} holds a study `{kind}`{what}; choose another folder")


def _check_only_grows(folder: Folder) -> None:
    finished = folder.path / "results.json"
    before = json.loads(finished.read_bytes())["asked"] if finished.exists() else []
    if lost := [one for one in before if one not in folder.asked]:
        raise FileExistsError(
            f"{folder.path} holds a finished study with {lost[0]}, which this one lacks; ask for that too, "
            "or choose another folder"
        )


def _save(trial: Trial, file: Path) -> None:
    text = json.dumps([{name: getattr(trial.scores, name) for name in _FIELDS}, trial.facts])
    with replacing(file, durable=True) as partial, partial.open("wb") as stream:
        np.savez_compressed(stream, text=text, **{name: getattr(trial.scores, name) for name in _ARRAYS})


def _open(file: Path) -> Trial:
    try:
        with file.open("rb") as stream, np.load(stream, allow_pickle=False) as stored:
            fields, facts = json.loads(stored["text"].item())
            return Trial(Scores(**fields, **{name: stored[name] for name in _ARRAYS}), facts)
    except Exception as error:  # zipfile alone has a dozen ways to fail on damage
        raise PleuraError(
            f"The trial {file} is damaged ({error}). Delete it, and it is run again."
        ) from error
