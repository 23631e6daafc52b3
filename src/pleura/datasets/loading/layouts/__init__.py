"""The ways in which labelled images are laid out on disk, one module each."""

from functools import reduce
from pathlib import Path

from pleura.classes import class_key
from pleura.datasets.loading.columns import split_within
from pleura.datasets.loading.labels import Policy
from pleura.datasets.loading.layouts import chexpert, folders, mimic, nih, plain, rsna, vindr
from pleura.datasets.loading.table import TABLES, NoLabelsError, Table, is_named, read_table, tables_named
from pleura.datasets.manifest import Manifest
from pleura.errors import PleuraError
from pleura.storage import RESULT_NAMES

PUBLIC = (nih, chexpert, mimic, rsna, vindr)
# The tables that stand for their folder, whatever others lie beside them. The first that match are taken.
MAIN_TABLES = (
    *nih.TABLES,
    *mimic.TABLES,
    *rsna.TABLES,
    *vindr.TABLES,
    r"labels",
    r"train|val|valid|validation|test",
)


def read_data(path: Path, policy: Policy) -> dict[Path, Manifest]:
    """What one DATA holds, by the table or folder that it was read from."""
    if path.is_dir():
        return _read_folder(path, policy)
    if not path.exists():
        raise PleuraError(f"{path} does not exist.")
    if not path.name.lower().endswith((*TABLES, ".txt", ".tab")):
        raise PleuraError(f"{path} is no table (CSV, TSV or xlsx) and no folder of labelled images.")
    return {path: _read_labels(read_table(path), policy)}


def _read_labels(table: Table, policy: Policy) -> Manifest:
    layout = next((layout for layout in PUBLIC if layout.recognises(table)), plain)
    manifest: Manifest = layout.read(table, policy)
    return nih.with_known_patients(manifest) if layout is plain else manifest


def _read_folder(folder: Path, policy: Policy) -> dict[Path, Manifest]:
    files = [*tables_named(folder, r"(?![.~]|.*submission).*"), *tables_named(folder / "annotations", r"\w+")]
    if (folder / "report.html").exists():  # our own tables of results are no labels
        files = [file for file in files if file.name not in RESULT_NAMES]
    main = next(filter(None, ([file for file in files if is_named(file, name)] for name in MAIN_TABLES)), [])
    parts, tables, refusals = {}, [], []
    for file in main or files:
        try:
            tables.append(read_table(file))
            parts[file] = _read_labels(tables[-1], policy)
        except NoLabelsError as error:
            refusals.append(error)
    names = ", ".join(file.name for file in parts)
    if len(parts) > 1 and not all(split_within(file.name) for file in parts):
        raise PleuraError(f"{folder} holds several label tables ({names}). Name the ones to use.")
    if parts and main:
        return parts

    by_folder = folders.read(folder)
    if parts:
        in_tables = {class_key(name) for part in parts.values() for name in part.classes}
        in_folders = {class_key(name) for name in by_folder.classes if not name[-1].isdigit()}
        if len(in_folders) > 1 and not in_folders <= in_tables:
            raise PleuraError(
                f"{folder} holds class folders ({', '.join(by_folder.classes)}) and {names}, which has "
                "other labels. Name the table to use it, or move it out to use the folders."
            )
        return parts
    if refusals and (main or not len(by_folder)):
        raise refusals[0]
    if not len(by_folder):
        found = "images, but no class folders and no label table" if by_folder.skipped else "no images"
        raise PleuraError(f"{folder} holds {found}. Give a folder a class, or a table of path and label.")
    return {folder: nih.with_known_patients(reduce(folders.with_patients, tables, by_folder))}
