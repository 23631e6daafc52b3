"""Results as DICOM objects in their source's study: a structured report and secondary captures."""

from collections import defaultdict
from pathlib import Path

from pleura.imaging.image import Image, Volume
from pleura.imaging.reader import Source
from pleura.inference.results import Result
from pleura.reports.dicom.captures import captures
from pleura.reports.dicom.structured import structured_report
from pleura.reports.dicom.study import NoStudyError, Study
from pleura.reports.folders import file_name, marked_folder
from pleura.storage import replacing, write_text

LEFT_OUT = "left-out.txt"


class DicomFolder:
    """`dicom/` in an output folder. Threads can share it."""

    def __init__(self, parent: Path) -> None:
        self._folder = marked_folder(parent / "dicom")
        self._omitted: dict[str, list[tuple[int, str]]] = defaultdict(list)

    def add(self, number: int, source: Source, result: Result, image: Image | Volume) -> None:
        try:
            study = Study(source, image)
        except NoStudyError as error:
            self._omitted[str(error)].append((number, result.path))
            return
        objects = [("report", structured_report(study, result)), *captures(study, result, image)]
        for index, (subject, dataset) in enumerate(objects):
            with replacing(self._folder / file_name(number, result, index, subject, ".dcm")) as partial:
                dataset.save_as(partial, enforce_file_format=True)

    def omissions(self) -> list[str]:
        """A sentence for each cause of inputs getting no objects. It also lists them all in the folder."""
        sentences, lines = [], []
        for cause, inputs in sorted(self._omitted.items()):
            more = f" and {len(inputs) - 1:,} more" if len(inputs) > 1 else ""
            sentences.append(f"No DICOM objects for {min(inputs)[1]}{more}: {cause}.")
            lines += [f"{path}: {cause}\n" for _, path in sorted(inputs)]
        if lines:
            write_text(self._folder / LEFT_OUT, "".join(lines))
        return sentences
