"""The worklist's results and reviews as files."""

import shutil
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from zipfile import ZipFile

from fastapi import HTTPException

from pleura.imaging.image import Series, Volume
from pleura.imaging.reader import read
from pleura.inference.results import Result
from pleura.reports.tables import ResultWriter, csv_writer, jsonl_writer, open_text
from pleura.web.labels import Row, by_slice, spellings, write_labels
from pleura.web.reviews import Review
from pleura.web.scoring import published
from pleura.web.slices import slice_nrrd
from pleura.web.worklist import Case

NO_FILE = (
    "The table leaves out {}: no file of yours holds just the reviewed image or slice. "
    '"Labels with their images" can write such files.'
)
NO_SLICE = "The table leaves out a review of {}: it holds for the scan, and for no known slice."
AMBIGUOUS = (
    'Training will skip {}: several images have the name. "Labels with their images" keeps them apart.'
)
MOST_NAMED = 3


@dataclass(frozen=True)
class Snapshot:
    """What a download is made of, so that the worklist may change meanwhile."""

    cases: list[Case]
    cards: dict[str, dict[str, Any]]
    saved: dict[str, list[Review]]
    """By image."""

    @property
    def sources(self) -> list[tuple[Path | Series, Result]]:
        if not any(case.result for case in self.cases):
            raise HTTPException(404, "There are no results yet.")
        return [(case.input.source, published(case.result)) for case in self.cases if case.result]

    @property
    def reviewed(self) -> list[Case]:
        cases = [case for case in self.cases if case.image in self.saved]
        if not all(case.result for case in cases):
            raise HTTPException(409, "A reviewed case is still being scored.")
        return cases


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


def _dicom(snapshot: Snapshot, file: Path) -> list[str]:
    from pleura.jobs.predict import write_dicom

    notes = write_dicom(snapshot.sources, file.parent)
    if not (objects := sorted(file.parent.glob("dicom/*.dcm"))):
        raise HTTPException(404, " ".join(notes) or "No DICOM input was scored.")
    with ZipFile(file, "w") as archive:
        for path in (*objects, *file.parent.glob("dicom/*.txt")):
            archive.write(path, path.name)
    return notes


def _listed_labels(snapshot: Snapshot, file: Path) -> list[str]:
    rows = [
        (case.input.name, Row(case.users_file(index), case.image, reviews))
        for case in snapshot.reviewed
        for index, reviews in by_slice(snapshot.saved[case.image]).items()
    ]
    names = [
        (case.input.upload.files[path], case.image) for case in snapshot.cases for path in case.input.files
    ]
    return _labels(snapshot, file, rows, NO_FILE, names)


def _saved_labels(snapshot: Snapshot, file: Path) -> list[str]:
    rows = [
        (reviews[-1].name, Row(reviews[-1].file, image, reviews))
        for image, saved in snapshot.saved.items()
        for reviews in by_slice(saved).values()
    ]
    return _labels(snapshot, file, rows, NO_FILE, [(row.path, row.image) for _, row in rows])


def _training_set(snapshot: Snapshot, file: Path) -> list[str]:
    """Each reviewed image or slice once, in a folder of its own: no names clash, and no series forms."""
    rows: list[tuple[str, Row]] = []
    with ZipFile(file, "w") as archive:
        for case in {case.image: case for case in snapshot.reviewed}.values():
            for index, reviews in by_slice(snapshot.saved[case.image]).items():
                path = _pack(archive, f"images/{len(rows) + 1}", case, index)
                rows.append((case.input.name, Row(path, case.image, reviews)))
        notes = _labels(snapshot, file.with_name("labels.csv"), rows, NO_SLICE)
        archive.write(file.with_name("labels.csv"), "labels.csv")
    return notes


def _pack(archive: ZipFile, folder: str, case: Case, index: int | None) -> str:
    """The image's or slice's path in the archive, if there is one."""
    if own := case.image_files.get(index):
        for path in case.input.files if index is None else [own]:
            archive.write(path, f"{folder}/{path.relative_to(own.parent)}")
        return f"{folder}/{own.name}"
    if index is not None and isinstance(volume := read(case.input.source), Volume):
        archive.writestr(name := f"{folder}/slice-{index}.nrrd", slice_nrrd(volume, index))
        return name
    return ""


def _labels(
    snapshot: Snapshot,
    file: Path,
    rows: list[tuple[str, Row]],
    pathless: str,
    images: Iterable[tuple[str, str]] = (),
) -> list[str]:
    """`rows` come with their input's name. `images` are the path and digest of all that could be mistaken."""
    notes = _note(pathless, [name for name, row in rows if not row.path])
    if not (kept := [row for _, row in rows if row.path]):
        raise HTTPException(404, " ".join(notes) or "No finding has been accepted or rejected yet.")
    owners = Counter(path for path, _ in set(images))
    ambiguous = {row.path for row in kept if owners[row.path] > 1}
    names = spellings(review for reviews in snapshot.saved.values() for review in reviews)
    write_labels(file, kept, names, ambiguous)
    return notes + _note(AMBIGUOUS, ambiguous)


def _note(sentence: str, names: Iterable[str]) -> list[str]:
    named = sorted(set(names))
    more = f" and {len(named) - MOST_NAMED:,} more" * (len(named) > MOST_NAMED)
    return [sentence.format(", ".join(named[:MOST_NAMED]) + more)] if named else []


# Each returns what the user should know of what it left out.
WRITERS: dict[str, Callable[[Snapshot, Path], list[str] | None]] = {
    "report.html": _report,
    "report.zip": _report_folder,
    "results.csv": _table(csv_writer),
    "results.jsonl": _table(jsonl_writer),
    "dicom.zip": _dicom,
    "labels.csv": _listed_labels,
    "training-set.zip": _training_set,
    "all-labels.csv": _saved_labels,
}
