"""Training, validation and test parts that share no patient and no picture."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from pleura.datasets.manifest import Manifest, Rows, Strings

PARTS = ("train", "val", "test")
LEAKED = "leaked"  # put in val or test by the data's own split, but tied to a row of an earlier part


def leak_groups(patients: Strings, linked: Iterable[Rows] = ()) -> Rows:
    """A group number for each row. Rows of one patient share a group, and so do linked rows."""
    first_row: dict[str, int] = {}
    edges = [(row, first_row.setdefault(patient, row)) for row, patient in enumerate(patients) if patient]
    edges += [(row, rows[0]) for rows in linked for row in rows]
    return components(len(patients), np.array(edges, np.intp).reshape(-1, 2).T)


def components(count: int, *links: Rows) -> Rows:
    """A number for each of `count` rows, the same for rows that links join. Links are (2, pairs)."""
    first, second = np.hstack(links)
    graph = coo_array((np.ones(len(first), bool), (first, second)), (count, count))
    return np.asarray(connected_components(graph, directed=False)[1], np.intp)


def assign_splits(manifest: Manifest, groups: Rows, *, validation: float, test: float, seed: int) -> Strings:
    """Keep the data's own split, and carve the parts that it lacks out of the training groups."""
    part_of_group = np.full(groups.max() + 1, "", object)
    for part in reversed(PARTS):  # a group in two parts stays in the earlier one
        part_of_group[groups[manifest.splits == part]] = part
    leaked = (manifest.splits != "") & (manifest.splits != part_of_group[groups])

    shares = {"train": 1 - validation - test, "val": validation, "test": test}
    shares = {part: share for part, share in shares.items() if share > 0}
    shares = {part: share for part, share in shares.items() if part == "train" or part not in part_of_group}
    pool = np.isin(part_of_group, ["", "train"])
    present = manifest.labels == 1
    counts = np.zeros((len(part_of_group), present.shape[1] + 1))
    np.add.at(counts, groups, np.column_stack([present, ~present.any(axis=1)]))
    dealt = _deal(counts[pool], np.array(list(shares.values())), np.random.default_rng(seed))
    part_of_group[pool] = np.array(list(shares), object)[dealt]
    return np.where(leaked, LEAKED, part_of_group[groups])


def _deal(counts: NDArray[np.float64], shares: NDArray[np.float64], random: np.random.Generator) -> Rows:
    """Stratify: rare classes first, each group goes to the part that most lacks the group's rarest class."""
    rarest = np.where(counts > 0, counts.sum(axis=0), np.inf).argmin(axis=1)
    order = np.lexsort((random.random(len(counts)), counts.sum(axis=0)[rarest]))
    held = np.zeros((len(shares), counts.shape[1]))
    parts = np.zeros(len(counts), np.intp)
    for group in order:
        parts[group] = (held[:, rarest[group]] / shares).argmin()
        held[parts[group]] += counts[group]
    return parts
