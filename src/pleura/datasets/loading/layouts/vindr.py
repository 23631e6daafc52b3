"""VinDr-CXR, from Kaggle or PhysioNet: a row for each box or reading of each radiologist."""

import re
from dataclasses import replace

from pleura.datasets.loading.boxes import all_fit
from pleura.datasets.loading.labels import Policy, finding_columns, from_columns, from_names, split_names
from pleura.datasets.loading.layouts import plain
from pleura.datasets.loading.rows import without_normal
from pleura.datasets.loading.table import Table
from pleura.datasets.manifest import Manifest
from pleura.progress import say

TABLES = ("annotations_(train|test)",)
IMAGE_ID = re.compile("[0-9a-f]{32}")
CREDIT = "VinDr-CXR: Vingroup Big Data Institute (Nguyen et al. 2022), labelled by radiologists"


def recognises(table: Table) -> bool:
    if not (table.has("image_id", "class_name", "x_min") or table.has("image_id", "Aortic enlargement")):
        return False
    return table.has("rad_id") or table.mostly(IMAGE_ID.fullmatch, "image_id")


def read(table: Table, policy: Policy) -> Manifest:
    if table.has("class_name"):
        labels = from_names(split_names(table.column("class_name")))
    else:
        labels = from_columns(table, finding_columns(table), policy)
    root = table.file.parent
    root = root.parent if root.name == "annotations" else root
    manifest = without_normal(plain.assemble(table, labels, add_up=True, root=root))
    if not all_fit(manifest.boxes):  # a shrunken copy, whose originals' sizes the table does not give
        say(f"The boxes of {table.file.name} are left out: they do not fit these images, which were resized.")
        manifest = replace(manifest, boxes={})
    return plain.published(manifest, "vindr", CREDIT)
