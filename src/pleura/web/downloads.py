"""The worklist's results and reviews as files."""

import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from zipfile import ZipFile

from fastapi import HTTPException

from pleura.imaging.image import Series
from pleura.inference.results import Result
from pleura.reports.tables import ResultWriter, csv_writer, jsonl_writer, open_text
from pleura.web.labels import Reviewed, write_labels
from pleura.web.scoring import published
from pleura.web.uploads import Input


@dataclass(frozen=True)
class Snapshot:
    """What a download is made of, so that the worklist may change meanwhile."""

    scored: list[tuple[Input, Result]]
    cards: dict[str, dict[str, Any]]
    listed: list[tuple[Input, Reviewed]]
    saved: list[Reviewed]

    @property
    def sources(self) -> list[tuple[Path | Series, Result]]:
        if not self.scored:
            raise HTTPException(404, "There are no results yet.")
        return [(one.source, published(result)) for one, result in self.scored]


def _report(snapshot: Snapshot, file: Path) -> None:
    from pleura.jobs.predict import write_report

    write_report(snapshot.sources, snapshot.cards, file.parent)


def _report_folder(snapshot: Snapshot, file: Path) -> None:
    file.with_suffix("").mkdir()
    _report(snapshot, file.with_suffix("") / "report.html")
    shutil.make_archive(str(file.with_suffix("")), "zip", file.with_suffix(""))


def _table(writer: Callable[[Any], ResultWriter]) -> Callable[[Snapshot, Path], None]:
    def write(snapshot: Snapshot, file: Path) -> None:
        with open_text(file) as stream:
            add = writer(stream)
            for _, result in snapshot.sources:
                add(result)

    return write


def _dicom(snapshot: Snapshot, file: Path) -> None:
    from pleura.jobs.predict import write_dicom

    notes = write_dicom(snapshot.sources, file.parent)
    if not (objects := sorted(file.parent.glob("dicom/*.dcm"))):
        raise HTTPException(404, " ".join(notes) or "No DICOM input was scored.")
    with ZipFile(file, "w") as archive:
        for path in objects:
            archive.write(path, path.name)
        if notes:
            archive.writestr("left-out.txt", "\n".join(notes) + "\n")


def _labels(images: Sequence[Reviewed], file: Path) -> None:
    if not any(one.reviews for one in images):
        raise HTTPException(404, "No finding has been accepted or rejected yet.")
    write_labels(file, images)


def _training_set(snapshot: Snapshot, file: Path) -> None:
    """Each reviewed image once, in a folder of its own, so that no two names clash."""
    reviewed = {labels.image: (one, labels) for one, labels in snapshot.listed if labels.reviews}
    rows = []
    with ZipFile(file, "w") as archive:
        for number, (one, labels) in enumerate(reviewed.values(), 1):
            folder = f"images/{number}"
            for path in one.files:
                archive.write(path, f"{folder}/{path.relative_to(one.files[0].parent)}")
            whole = isinstance(one.source, Series)
            rows.append(labels._replace(path=folder if whole else f"{folder}/{one.files[0].name}"))
        _labels(rows, file.with_name("labels.csv"))
        archive.write(file.with_name("labels.csv"), "labels.csv")


WRITERS: dict[str, Callable[[Snapshot, Path], None]] = {
    "report.html": _report,
    "report.zip": _report_folder,
    "results.csv": _table(csv_writer),
    "results.jsonl": _table(jsonl_writer),
    "dicom.zip": _dicom,
    "labels.csv": lambda snapshot, file: _labels([labels for _, labels in snapshot.listed], file),
    "training-set.zip": _training_set,
    "all-labels.csv": lambda snapshot, file: _labels(snapshot.saved, file),
}
