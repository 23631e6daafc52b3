"""Results as DICOM objects in their source's study: a structured report and secondary captures."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from pleura.imaging.image import Image, Volume
from pleura.imaging.reader import Source
from pleura.inference.results import Result
from pleura.reports.dicom.captures import captures
from pleura.reports.dicom.structured import structured_report
from pleura.reports.dicom.study import NoStudyError, Study
from pleura.reports.folders import LEFT_OUT, file_name
from pleura.storage import replacing, write_text


def write_objects(
    folder: Path, number: int, source: Source, result: Result, image: Image | Volume
) -> tuple[list[str], str | None]:
    """Returns their file names, and why there are none if so."""
    try:
        study = Study(source, image)
    except NoStudyError as error:
        return [], str(error)
    names, objects = [], [("report", structured_report(study, result)), *captures(study, result, image)]
    for index, (subject, dataset) in enumerate(objects):
        names.append(file_name(number, result, index, subject, ".dcm"))
        with replacing(folder / names[-1]) as partial:
            dataset.save_as(partial, enforce_file_format=True)
    return names, None


def list_omissions(folder: Path, omitted: Iterable[tuple[str, str]]) -> list[str]:
    """Write down the path and cause of each input that got no objects. Returns a sentence for each cause."""
    by_cause = defaultdict(list)
    for path, cause in omitted:
        by_cause[cause].append(path)
    sentences, lines = [], []
    for cause, paths in sorted(by_cause.items()):
        more = f" and {len(paths) - 1:,} more" if len(paths) > 1 else ""
        sentences.append(f"No DICOM objects for {paths[0]}{more}: {cause}.")
        lines += [f"{path}: {cause}\n" for path in paths]
    if lines:
        write_text(folder / LEFT_OUT, "".join(lines))
    return sentences
