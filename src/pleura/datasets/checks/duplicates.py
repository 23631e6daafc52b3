"""Images that must not be on both sides of a split, whatever the patient ids say."""

from dataclasses import dataclass
from itertools import islice

import numpy as np
from threadpoolctl import threadpool_limits

from pleura.datasets.cache import Films
from pleura.datasets.checks.candidates import Candidate, candidates
from pleura.datasets.checks.fingerprints import Fingerprints, fingerprint
from pleura.datasets.checks.likeness import Likeness, likeness
from pleura.datasets.checks.slices import slice_links
from pleura.datasets.manifest import Rows, Strings
from pleura.datasets.splits import components, leak_groups
from pleura.imaging.canvas import Canvas
from pleura.parallel import thread_map
from pleura.progress import track

IMAGES_A_BATCH = 32
LARGEST_SCAN = 0.4
"""Weak links that chain more than this share of the images are no evidence of one scan."""


@dataclass(frozen=True)
class Duplicates:
    """Groups of row indices, each of two or more."""

    copies: list[Rows]
    """One picture: exact, re-encoded, resized, slightly cropped or with other brightness."""
    neighbours: list[Rows]
    """Pictures so alike that they belong in one split, like the slices of a scan, with their copies."""

    def groups(self, patients: Strings) -> Rows:
        """A number for each row. Rows that must stay in one split have the same."""
        return leak_groups(patients, [*self.copies, *self.neighbours])


def find_duplicates(films: Films) -> Duplicates:
    """Time grows as n log n, and memory by 3 kB an image."""
    # Sorting by content makes the result independent of the order of the rows.
    _, firsts, picture = np.unique(films.digests.astype(str), return_index=True, return_inverse=True)
    distinct = films.take(firsts)
    prints = _fingerprints(distinct)
    with threadpool_limits(1, "blas"):  # the products are small, and already spread over threads
        same, near = _verified(distinct, candidates(prints))
    originals = components(len(distinct), same)
    adjacent, distant = slice_links(prints.layouts, distinct.manifest.paths, originals)
    links = [same, adjacent]
    for weak in (near, distant):
        scans = components(len(distinct), *links, weak)
        links.append(weak[:, np.bincount(scans)[scans[weak[0]]] <= max(LARGEST_SCAN * len(distinct), 8)])
    scans = components(len(distinct), *links)
    originals, scans = originals[picture], scans[picture]
    return Duplicates(_groups(originals), [rows for rows in _groups(scans) if np.ptp(originals[rows])])


def _fingerprints(films: Films) -> Fingerprints:
    pixels = (canvas.film for canvas in track(films.canvases(), "Looking for copies", len(films)))
    batches = iter(lambda: list(islice(pixels, IMAGES_A_BATCH)), [])
    return Fingerprints(*map(np.concatenate, zip(*thread_map(fingerprint, batches), strict=True)))


def _verified(films: Films, pairs: list[Candidate]) -> tuple[Rows, Rows]:
    """The pairs, (2, pairs), that are copies, and those that are nearly so."""
    rows = np.array([pair[:2] for pair in pairs], np.intp).reshape(-1, 2)
    canvases = films.canvases(rows.ravel())

    def judge(job: tuple[Canvas, Canvas, Candidate]) -> Likeness:
        return likeness(job[0], job[1], job[2].warp)

    judged = thread_map(judge, zip(canvases, canvases, pairs, strict=True))
    verdicts = np.array(list(track(judged, "Comparing", len(pairs))), object)
    return rows[verdicts == Likeness.COPY].T, rows[verdicts == Likeness.NEAR].T


def _groups(numbers: Rows) -> list[Rows]:
    """The rows of each number that occurs more than once, in the order of their first rows."""
    shared = np.flatnonzero(np.bincount(numbers)[numbers] > 1)
    order = shared[np.argsort(numbers[shared], kind="stable")]
    groups = np.split(order, np.flatnonzero(np.diff(numbers[order])) + 1) if len(order) else []
    return sorted(groups, key=lambda rows: rows[0])
