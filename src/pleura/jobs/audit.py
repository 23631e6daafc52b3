"""`pleura audit`."""

import os
from collections.abc import Mapping
from dataclasses import replace

from threadpoolctl import threadpool_limits

from pleura.datasets.audit import Audit
from pleura.datasets.cache import decode
from pleura.datasets.duplicates import find_duplicates
from pleura.datasets.loading import Data, load_data
from pleura.datasets.oddities import find_oddities
from pleura.datasets.shortcuts import cross_validated_shortcuts
from pleura.datasets.splits import leak_groups
from pleura.datasets.unlabelled import unlabelled
from pleura.errors import PleuraError
from pleura.imaging.preprocessing import Preprocessing
from pleura.reports.concerns import concerns
from pleura.storage import new_folder


def audit(
    data: Data,
    *,
    out: str | os.PathLike[str] | None = None,
    rename: Mapping[str, str] | None = None,
    uncertain: str = "mask",
    blank: str | None = None,
) -> Audit:
    """Find what is wrong with a data set: unusable files, copies, leaks and shortcuts.

    A folder of images with no labels is checked too. `out` gets audit.json and report.html.
    """
    try:
        manifest = load_data(data, rename=rename, uncertain=uncertain, blank=blank)
    except PleuraError:
        if not (bare := unlabelled(data)):
            raise
        manifest = bare
    folder = new_folder(out) if out else None

    films = decode(manifest, Preprocessing())
    duplicates = find_duplicates(films)
    groups = leak_groups(films.manifest.patients, [*duplicates.copies, *duplicates.neighbours])
    with threadpool_limits(1, "blas"):  # on products this small, its threads only wait for each other
        shortcuts = cross_validated_shortcuts(films, groups) if manifest.classes else []
        result = Audit(films, duplicates, find_oddities(films), shortcuts)
    result = replace(result, findings=concerns(result))
    if folder:
        from pleura.reports.audit import write_audit

        write_audit(folder, result)
    return result
