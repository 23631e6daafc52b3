"""CheXpert: `train.csv` and `valid.csv`, whose paths hold the split and the patient."""

import re
from dataclasses import replace

from pleura.datasets.loading.columns import split_named
from pleura.datasets.loading.labels import Labels, Policy, from_columns
from pleura.datasets.loading.layouts import plain
from pleura.datasets.loading.table import Table
from pleura.datasets.manifest import Manifest

FINDINGS = (
    *("Atelectasis", "Cardiomegaly", "Consolidation", "Edema", "Enlarged Cardiomediastinum", "Fracture"),
    *("Lung Lesion", "Lung Opacity", "Pleural Effusion", "Pleural Other", "Pneumonia", "Pneumothorax"),
    "Support Devices",
)
PATH = re.compile(r"(?:([^/\\]*)[/\\])?patient0*(\d+)[/\\]study")
CREDIT = "CheXpert: Stanford University (Irvin et al. 2019), with training labels mined from reports"


def recognises(table: Table) -> bool:
    own_columns = table.has("Frontal/Lateral") or table.has("Enlarged Cardiomediastinum")
    return own_columns and any(map(table.find, FINDINGS)) and table.mostly(PATH.search, "Path")


def read(table: Table, policy: Policy) -> Manifest:
    places = [match.groups("") if (match := PATH.search(path)) else ("", "") for path in table.column("Path")]
    split_of = {folder: split_named(folder) for folder in {folder for folder, _ in places}}
    own = plain.own_splits(table)
    views = zip(table.column("AP/PA"), table.column("Frontal/Lateral"), strict=True)
    manifest = plain.assemble(
        table,
        report_labels(table, policy),
        add_up=False,
        patient=[patient for _, patient in places],
        split=own if any(own) else [split_of[folder] for folder, _ in places],
        view=[side if side.casefold() == "lateral" else beam or side for beam, side in views],
    )
    return plain.published(manifest, "chexpert", CREDIT)


def report_labels(table: Table, policy: Policy) -> Labels:
    """What CheXpert's labeller wrote. It leaves blank a finding that the report does not mention."""
    names = [name for name in FINDINGS if table.has(name)]
    return from_columns(table, names, replace(policy, blank=policy.blank or "negative"))
