"""ChestX-ray14, and other tables of its films."""

import re
from dataclasses import replace
from pathlib import Path

from pleura.classes import class_key
from pleura.datasets.loading import columns
from pleura.datasets.loading.boxes import Boxes, read_boxes, scaled
from pleura.datasets.loading.labels import Policy, finding_columns, from_names, split_names
from pleura.datasets.loading.layouts import plain
from pleura.datasets.loading.rows import settle_names, strings
from pleura.datasets.loading.table import Table, is_named, read_table, read_text, tables_named
from pleura.datasets.manifest import Manifest

TABLES = ("Data_Entry_2017_v2020", "Data_Entry_2017")
BOX_TABLE = "BBox_List_2017"
LISTS = {"train_val_list.txt": "train", "test_list.txt": "test"}
SIDE = 1024
FILM = re.compile(r"(?<![^/\\])\d{8}_\d{3}(?=\.\w+$|$)")  # patient and follow-up
CLASSES = (
    *("Atelectasis", "Cardiomegaly", "Consolidation", "Edema", "Effusion", "Emphysema", "Fibrosis"),
    *("Hernia", "Infiltration", "Mass", "Nodule", "Pleural_Thickening", "Pneumonia", "Pneumothorax"),
)
SPELLED = {class_key(name): name for name in CLASSES} | {"infiltrate": "Infiltration"}
CREDIT = "ChestX-ray14: NIH Clinical Center (Wang et al. 2017), whose own labels were mined from reports"


def recognises(table: Table) -> bool:
    """The release's own table, or a table of its films that lies beside that."""
    if is_named(table.file, "|".join(TABLES)):
        return True
    beside = table.has("Image Index") or tables_named(table.file.parent, "|".join(TABLES))
    return bool(beside) and table.mostly(FILM.search, *columns.FILE)


def read(table: Table, policy: Policy) -> Manifest:
    folder = table.file.parent
    # Radiologists' readings were published as further columns of the release's table.
    readings = finding_columns(table)
    if any({"YES", "NO"} & set(map(str.upper, table.column(name))) for name in readings):
        manifest = plain.with_findings(table, readings, policy)
    elif table.has("Finding Labels"):
        labels = from_names(split_names(table.column("Finding Labels")), (*CLASSES, "No Finding"))
        manifest = settle_names(plain.assemble(table, labels, add_up=True), policy.blank, many=True)
        manifest = _with_lists(replace(manifest, boxes=_boxes(folder, manifest)), folder)
    else:
        manifest = plain.read(table, policy)
    manifest = plain.published(manifest, "nih", CREDIT)
    rows = zip(manifest.paths, manifest.patients, strict=True)
    return replace(manifest, patients=strings(patient_of(path) or patient for path, patient in rows))


def with_known_patients(manifest: Manifest) -> Manifest:
    """In any other layout, films under their own names get their patients, unless it gives them other ids."""

    def patient(path: str, given: str) -> str:
        film = _film(path)
        own = f"nih-{int(film[:8])}" if film.startswith("000") else ""  # unlike a date, 20240131_001
        return own if own and (not given or own == f"nih-{given.lstrip('0')}") else given

    patients = list(map(patient, manifest.paths, manifest.patients))
    # A number that became a public id in one row is that patient in all rows.
    public = {
        given: own for given, own in zip(manifest.patients, patients, strict=True) if given and own != given
    }
    return replace(manifest, patients=strings(public.get(name, name) for name in patients))


def patient_of(path: str) -> str:
    """`nih-5` for `00000005_003.png`; empty for any other kind of name."""
    return f"nih-{int(film[:8])}" if (film := _film(path)) else ""


def _film(path: str) -> str:
    return match[0] if (match := FILM.search(path[-24:])) else ""


def _with_lists(manifest: Manifest, folder: Path) -> Manifest:
    """With the official split, unless the table has one of its own."""
    if any(manifest.splits):
        return manifest
    listed = {
        film: split
        for file, split in LISTS.items()
        if (folder / file).is_file()
        for name in read_text(folder / file).split()
        if (film := _film(name))
    }
    if not listed:
        return manifest
    return replace(manifest, splits=strings(listed.get(_film(path), "") for path in manifest.paths))


def _boxes(folder: Path, manifest: Manifest) -> Boxes:
    if not (files := tables_named(folder, BOX_TABLE)):
        return {}
    table = read_table(files[0])
    paths = {_film(path): path for path in manifest.paths}
    findings = table.parsed("Finding Label", lambda name: [SPELLED[class_key(name)]], "It is none of the 14.")
    boxed = [paths.get(_film(name), "") for name in table.column("Image Index")]
    return scaled(read_boxes(table, boxed, findings), SIDE)
