"""A run's folder: what it was started with, its checkpoints, and its results once they are whole."""

import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pleura.errors import PleuraError
from pleura.progress import say
from pleura.storage import clear_partials, locked, new_folder, write_json
from pleura.training.card import versions
from pleura.training.checkpoints import checkpoints_in
from pleura.training.steps import DivergedError

RECORD, MODEL, UNFINISHED = "run.json", "model.pleura", ".pleura-unfinished"
DATA_FACTS = {
    "images": "number of readable images",
    "classes": "classes",
    "fingerprint": "pixels, labels or patients",
    "arrangement": "order of rows, split or boxes",
}


class RunFolder:
    """A run is finished once its model file is there, which comes last."""

    def __init__(self, path: Path, asked: dict[str, Any]) -> None:
        self.path, self._asked = path, asked
        self._work = path / UNFINISHED
        self.record: dict[str, Any] = self._read_record() if (path / RECORD).exists() else {}
        """Empty until the run has begun."""

    @property
    def finished(self) -> bool:
        return (self.path / MODEL).exists()

    def begin(self, planned: dict[str, Any], data: dict[str, Any]) -> None:
        """Record a new run, or make sure that an earlier one had the same data."""
        if not self.record:
            self._clear()
            self.record = {"asked": self._asked, "planned": planned, "data": data, "versions": versions()}
            write_json(self.path / RECORD, self.record)
        for key, what in DATA_FACTS.items():
            if (then := self.record["data"][key]) != data[key]:
                told = f" ({then}, now {data[key]})" if key in ("images", "classes") else ""
                raise self._refusal(f"other data: they differ in their {what}{told}")
        if self.finished:
            self._clear()
        elif self.record["versions"] != versions():
            say("Pleura or a library has changed since this run began, so its result may differ a little")

    @contextmanager
    def training(self) -> Iterator[None]:
        """Keeps checkpoints. A run that can only fail again is taken away, to free the folder."""
        self._work.mkdir(exist_ok=True)
        clear_partials(self._work)
        try:
            with checkpoints_in(self._work):
                yield
        except PleuraError as error:
            if isinstance(error, DivergedError) or not any(self._work.iterdir()):
                self._clear()
                (self.path / RECORD).unlink()
            raise

    @contextmanager
    def results(self) -> Iterator[Path]:
        """A folder whose files move into the run's once all are written."""
        staged = self._work / "results"
        shutil.rmtree(staged, ignore_errors=True)
        staged.mkdir()
        yield staged
        for result in sorted(staged.iterdir(), key=lambda path: path.name == MODEL):
            if result.is_dir():  # as an attempt that was killed just here left it
                shutil.rmtree(self.path / result.name, ignore_errors=True)
            result.replace(self.path / result.name)
        self._clear()

    def _clear(self) -> None:
        if self._work.exists():
            shutil.rmtree(self._work)

    def _read_record(self) -> dict[str, Any]:
        try:
            record: dict[str, Any] = json.loads((self.path / RECORD).read_bytes())
            then, now = dict(record["asked"]), self._asked
        except (KeyError, TypeError, ValueError) as error:
            raise PleuraError(f"{self.path / RECORD} is damaged, or is not the record of a run") from error
        if changes := [
            f"{key} was {then.get(key, 'not given')} and is now {now.get(key, 'not given')}"
            for key in then | now
            if then.get(key) != now.get(key)
        ]:
            told = changes if then.get("recipe") == now["recipe"] else changes[:1]
            raise self._refusal(f"other settings: {'; '.join(told)}")
        return record

    def _refusal(self, cause: str) -> PleuraError:
        return PleuraError(
            f"{self.path} was started with {cause}. Resume it as it was, or choose another folder."
        )


@contextmanager
def run_folder(out: str | os.PathLike[str], asked: dict[str, Any], *, resume: bool) -> Iterator[RunFolder]:
    """The folder of a new run, or of one that was `asked` for alike. No other job writes there."""
    path = Path(out)
    with locked(path if path.is_dir() else new_folder(path)):
        if not (path / RECORD).exists():
            new_folder(path)
        elif not resume:
            held = (
                "a finished run;"
                if (path / MODEL).exists()
                else "an unfinished run; add --resume to go on, or"
            )
            raise FileExistsError(f"{path} already holds {held} choose another folder")
        try:
            yield RunFolder(path, asked)
        except (KeyboardInterrupt, OSError):
            say(f"Stopped. Finished epochs are kept in {path}; to go on, add --resume to the same command.")
            raise
