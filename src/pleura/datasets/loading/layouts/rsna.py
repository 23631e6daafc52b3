"""The RSNA Pneumonia Detection Challenge: a row a box, in files named by `patientId`."""

from dataclasses import replace

from pleura.datasets.loading import columns
from pleura.datasets.loading.boxes import scaled
from pleura.datasets.loading.labels import Labels, Policy, from_columns
from pleura.datasets.loading.layouts import plain
from pleura.datasets.loading.matching import stem
from pleura.datasets.loading.table import Table
from pleura.datasets.manifest import Manifest

TABLES = ("stage_2_train_labels", "stage_1_train_labels")
SIDE = 1024
UUID_LENGTH = 36
CREDIT = "RSNA Pneumonia Detection Challenge 2018 (Shih et al. 2019): NIH's films, labelled by radiologists"


def recognises(table: Table) -> bool:
    named_by_patient = table.find(*columns.FILE) == table.find("patientId")
    return named_by_patient and table.has("patientId", "x", "y", "width", "height", "Target")


def read(table: Table, policy: Policy) -> Manifest:
    policy = replace(policy, blank=policy.blank or "mask")
    labels = Labels(("Pneumonia",), from_columns(table, ["Target"], policy).values)
    # The id alone tells the film, also in a copy that puts something before it.
    manifest = plain.assemble(table, labels, add_up=False, key=lambda name: stem(name)[-UUID_LENGTH:])
    return plain.published(replace(manifest, boxes=scaled(manifest.boxes, SIDE)), "rsna", CREDIT)
