"""MIMIC-CXR-JPG: labels by study in one table, the images of each study in two others."""

from dataclasses import replace

from pleura.datasets.loading import columns
from pleura.datasets.loading.labels import Labels, Policy
from pleura.datasets.loading.layouts import chexpert, plain
from pleura.datasets.loading.table import Table, read_table, tables_named
from pleura.datasets.manifest import Manifest, Skipped
from pleura.errors import PleuraError

TABLES = (r"mimic-cxr-[\d.]+-chexpert", r"mimic-cxr-[\d.]+-negbio")
CREDIT = "MIMIC-CXR-JPG: MIT and BIDMC (Johnson et al. 2019), with labels mined from reports"


def recognises(table: Table) -> bool:
    by_study = table.find(*columns.FILE) in (table.find("study_id"), table.find("dicom_id"))
    return by_study and table.has("subject_id", "study_id", "Enlarged Cardiomediastinum")


def read(table: Table, policy: Policy) -> Manifest:
    metadata, split = (_companion(table, name) for name in ("metadata", "split"))
    images = table if table.has("dicom_id") else metadata or split
    if images is None:
        raise PleuraError(
            f"{table.file} labels studies, not images. Put mimic-cxr-2.0.0-metadata.csv.gz "
            "and mimic-cxr-2.0.0-split.csv.gz beside it."
        )
    ids, subjects, studies = (
        plain.known(images.column(name)) for name in ("dicom_id", "subject_id", "study_id")
    )
    files = [
        f"files/p{subject[:2]}/p{subject}/s{study}/{image}.jpg"
        for image, subject, study in zip(ids, subjects, studies, strict=True)
    ]
    label_row = {study: row for row, study in enumerate(plain.known(table.column("study_id")))}
    rows = [row for row, study in enumerate(studies) if study in label_row]

    def by_image(source: Table, cells: list[str]) -> list[str]:
        known = dict(zip(source.column("dicom_id"), cells, strict=True))
        return [known.get(ids[row], "") for row in rows]

    classes, values = chexpert.report_labels(table, policy)
    views, splits = metadata or images, split or images
    manifest = plain.assemble(
        replace(images, rows=[images.rows[row] for row in rows], lines=[images.lines[row] for row in rows]),
        Labels(classes, values[[label_row[studies[row]] for row in rows]]),
        add_up=False,
        files=[files[row] for row in rows],
        split=by_image(splits, plain.own_splits(splits)),
        view=by_image(views, views.column("ViewPosition")),
    )
    unlabelled = (
        Skipped(file, f"{file} is of a study that {table.file.name} does not label")
        for file, study in zip(files, studies, strict=True)
        if study not in label_row
    )
    manifest = replace(manifest, name=table.file.name, skipped=(*manifest.skipped, *unlabelled))
    return plain.published(manifest, "mimic", CREDIT)


def _companion(table: Table, name: str) -> Table | None:
    files = tables_named(table.file.parent, rf"mimic-cxr-[\d.]+-{name}")
    return read_table(files[0]) if files else None
