"""All the checks, as `audit` and `train` run them."""

from dataclasses import replace

from threadpoolctl import threadpool_limits

from pleura.datasets.cache import Films
from pleura.datasets.checks.audit import Audit
from pleura.datasets.checks.concerns import concerns
from pleura.datasets.checks.duplicates import find_duplicates
from pleura.datasets.checks.oddities import find_oddities
from pleura.datasets.checks.shortcuts import cross_validated_shortcuts


def examine(films: Films) -> Audit:
    duplicates = find_duplicates(films)
    groups = duplicates.groups(films.manifest.patients)
    with threadpool_limits(1, "blas"):  # on products this small, its threads only wait for each other
        shortcuts = cross_validated_shortcuts(films, groups) if films.manifest.classes else []
        audit = Audit(films, duplicates, find_oddities(films), shortcuts)
    return replace(audit, findings=concerns(audit))
