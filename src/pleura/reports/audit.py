"""An audit as audit.json and as a page with pictures."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from pleura.datasets.checks.audit import Aspect, Audit
from pleura.datasets.manifest import Rows
from pleura.reports.page import jpeg_uri, write_page
from pleura.storage import write_json

GROUPS_SHOWN = 24
SETS_SHOWN = 8
IMAGES_A_GROUP = 6
ODD_SHOWN = 36
ROWS_SHOWN = 100
TAGS: tuple[Aspect, ...] = ("label", "split", "source", "patient")


def write_audit(folder: Path, audit: Audit) -> None:
    facts = audit.to_dict()
    write_json(folder / "audit.json", facts)
    manifest = audit.manifest
    root = os.path.commonprefix(list(manifest.paths)).rpartition(os.sep)[0] + os.sep  # noqa: RUF071

    def picture(row: int) -> dict[str, str]:
        classes = [name for name, has in zip(manifest.classes, manifest.labels[row], strict=True) if has == 1]
        about = (", ".join(classes), manifest.splits[row], "{} x {}".format(*audit.films.sizes[row]))
        return {
            "uri": jpeg_uri(audit.films.pixels([row])[0]),
            "name": manifest.paths[row].removeprefix(root),
            "about": " · ".join(filter(None, about)),
        }

    def group(rows: Rows) -> dict[str, Any]:
        # One image for each label and split first, so that a conflict is among those shown.
        kinds = {(manifest.labels[row].tobytes(), manifest.splits[row]): row for row in rows[::-1]}
        spread = rows[np.linspace(0, len(rows) - 1, IMAGES_A_GROUP).astype(int)]
        shown = list(dict.fromkeys([*kinds.values(), *spread]))[:IMAGES_A_GROUP]
        tags = [what for what in TAGS if audit.spans(what, rows)]
        return {"size": len(rows), "tags": tags, "pictures": [picture(row) for row in sorted(shown)]}

    worst_first = sorted(audit.duplicates.copies, key=lambda rows: [not audit.spans(t, rows) for t in TAGS])
    largest_first = sorted(audit.duplicates.neighbours, key=len, reverse=True)
    write_page(
        folder / "report.html",
        "audit.html",
        facts=facts,
        rows_shown=ROWS_SHOWN,
        copies=[group(rows) for rows in worst_first[:GROUPS_SHOWN]],
        neighbours=[group(rows) for rows in largest_first[:SETS_SHOWN]],
        odd=[picture(row) | {"reason": reason} for row, reason in audit.oddities[:ODD_SHOWN]],
    )
