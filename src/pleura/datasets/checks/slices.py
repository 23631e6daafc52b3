"""Slices of one scan, told by a shared frame: the body's outline and the table lie at the same pixels."""

import re

import numpy as np
from numpy.typing import NDArray

from pleura.datasets.checks.nearest import Vectors, closest, leaves, unit
from pleura.datasets.manifest import Rows, Strings
from pleura.datasets.splits import components

TREES = 2
LEAF = 640
PARTNERS = 16
CROWD_RANK = 50
"""An image's crowd is its 50th closest. Closeness runs from 0, the crowd's, to 1, equal images."""
ADJACENT = 0.8
SAME_SCAN = 0.45
NEXT_FILE = 0.2
FEWEST_SLICES = 3
REFERENCES = 128
TEMPLATE = 0.72
"""An image this much like a sixth of the whole set is drawn from a template, not cut from a scan."""


def slice_links(layouts: Vectors, paths: Strings, originals: Rows) -> tuple[Rows, Rows]:
    """Pairs, (2, pairs), of adjacent slices, and pairs that are probably farther apart in one scan.

    Copies share a number in `originals`.
    """
    in_order = np.argsort(np.array([_natural(path) for path in paths], object))
    runs = np.array_split(in_order, len(paths) // LEAF + 1)
    sets = (
        runs
        if len(runs) == 1
        else [*runs, *(s for seed in range(TREES) for s in leaves(layouts, LEAF, seed))]
    )
    crowd = np.zeros(len(paths), np.float32)
    found = []
    for rows in sets:
        vectors = unit(layouts[rows])
        similarity = vectors @ vectors.T
        rank = min(CROWD_RANK + 1, len(rows) // 5 + 3, len(rows))
        crowd[rows] = np.maximum(crowd[rows], np.partition(similarity, -rank)[:, -rank])
        np.fill_diagonal(similarity, -1)
        scores = similarity.copy()
        near = closest(similarity, PARTNERS, SAME_SCAN + (1 - SAME_SCAN) * crowd[rows])
        found.append((rows[np.stack(near)], scores[near]))
    pairs, similarities = (np.concatenate(each, axis=-1) for each in zip(*found, strict=True))

    def closeness(pairs: Rows, similarities: NDArray[np.float32]) -> NDArray[np.float32]:
        level = crowd[pairs].max(0)
        return np.asarray((similarities - level) / (1.001 - level))

    close = closeness(pairs, similarities)
    adjacent = pairs[:, (close > ADJACENT) & (originals[pairs[0]] != originals[pairs[1]])]
    adjacent = adjacent[:, ~_from_template(layouts, adjacent[0])]
    # Weaker evidence counts only for images known to be slices, or unrelated X-rays would form chains.
    scans = components(len(paths), adjacent)
    is_slice = np.bincount(scans)[scans] >= FEWEST_SLICES
    distant = pairs[:, (close > SAME_SCAN) & is_slice[pairs].any(0)]
    steps = np.stack([in_order[:-1], in_order[1:]])
    steps = steps.compress(is_slice[steps].any(0), axis=1)
    alike = np.array([np.vdot(*unit(layouts[step])) for step in steps.T], np.float32)
    return adjacent, np.hstack([distant, steps[:, closeness(steps, alike) > NEXT_FILE]])


def _from_template(layouts: Vectors, rows: Rows) -> NDArray[np.bool_]:
    references = unit(layouts[np.random.default_rng(0).permutation(len(layouts))[:REFERENCES]])
    distinct, inverse = np.unique(rows, return_inverse=True)
    batches = np.array_split(distinct, len(distinct) // LEAF + 1)
    usual = np.concatenate(
        [np.quantile(unit(layouts[each]) @ references.T, 5 / 6, axis=1) for each in batches]
    )
    return np.asarray(usual[inverse] > TEMPLATE)


def _natural(path: str) -> str:
    """Sorts `slice 9` before `slice 10`."""
    return re.sub(r"[0-9]+", lambda number: number[0].zfill(20), path)
