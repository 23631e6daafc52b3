"""`pleura audit`."""

import os
from collections.abc import Mapping
from contextlib import nullcontext

from pleura.datasets.cache import decode
from pleura.datasets.checks.audit import Audit
from pleura.datasets.checks.examination import examine
from pleura.datasets.loading import Data, load_data
from pleura.datasets.loading.unlabelled import unlabelled
from pleura.errors import PleuraError
from pleura.jobs.staging import staged
from pleura.preprocessing.chain import Preprocessing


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
    with staged(out) if out else nullcontext() as folder:
        result = examine(decode(manifest, Preprocessing()))
        if folder:
            from pleura.reports.audit import write_audit

            write_audit(folder, result)
    return result
