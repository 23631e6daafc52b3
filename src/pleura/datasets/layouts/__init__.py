"""The ways in which labelled images are laid out on disk, one module each."""

from pathlib import Path

from pleura.datasets.columns import split_within
from pleura.datasets.labels import Policy
from pleura.datasets.layouts import chexpert, folders, mimic, nih, plain, rsna, vindr
from pleura.datasets.manifest import Manifest
from pleura.datasets.table import TABLES, NoLabelsError, is_named, read_table, tables_named
from pleura.errors import PleuraError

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
    if not path.exists():
        raise PleuraError(f"{path} does not exist.")
    if not path.is_dir():
        return {path: _read_file(path, policy)}

    parts, unlabelled = {}, []
    for file in _tables_in(path):
        try:
            parts[file] = _read_file(file, policy)
        except NoLabelsError as error:
            unlabelled.append(error)
    if len(parts) > 1 and not all(split_within(file.name) for file in parts):
        names = ", ".join(file.name for file in parts)
        raise PleuraError(f"{path} holds several label tables ({names}). Name the ones to use.")
    try:
        return parts or {path: folders.read(path)}
    except PleuraError as error:
        raise PleuraError(" ".join(map(str, (error, *unlabelled[:1])))) from None


def _read_file(file: Path, policy: Policy) -> Manifest:
    if not file.name.lower().endswith((*TABLES, ".txt", ".tab")):
        raise PleuraError(f"{file} is no table (CSV, TSV or xlsx) and no folder of labelled images.")
    table = read_table(file)
    layout = next((layout for layout in PUBLIC if layout.recognises(table)), plain)
    manifest: Manifest = layout.read(table, policy)
    return manifest


def _tables_in(folder: Path) -> list[Path]:
    files = [*tables_named(folder, r"(?![.~]|.*submission).*"), *tables_named(folder / "annotations", r"\w+")]
    main = ([file for file in files if is_named(file, pattern)] for pattern in MAIN_TABLES)
    return next(filter(None, main), files)
