"""A plain folder of images, which can be audited though not trained on."""

import os
from pathlib import Path

import numpy as np

from pleura.datasets.loading import Data
from pleura.datasets.loading.layouts import folders
from pleura.datasets.loading.rows import strings
from pleura.datasets.loading.table import tables_named
from pleura.datasets.manifest import Manifest


def unlabelled(data: Data) -> Manifest | None:
    """The images, with no class. None unless `data` is one folder with no table and no class folder."""
    given = [data] if isinstance(data, str | os.PathLike) else data
    if len(given) != 1:
        return None
    folder = Path(os.path.normpath(Path(given[0]).expanduser().absolute()))
    if not folder.is_dir() or tables_named(folder, ".*") or len(found := folders.read(folder)):
        return None
    paths = strings(row.path for row in found.skipped)
    unknown = np.full(len(paths), "", object)
    return Manifest(folder.name, (), False, paths, np.zeros((len(paths), 0), np.float32), unknown, unknown)
