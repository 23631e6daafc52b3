"""Pairs of images that may be one picture, looked up by their landmarks."""

from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from pleura.datasets.checks.fingerprints import LANDMARKS, LAYOUT_SIDE, SIDE, Fingerprints
from pleura.datasets.checks.likeness import cosine, rescaled
from pleura.datasets.checks.nearest import closest, leaves, unit
from pleura.datasets.manifest import Rows
from pleura.parallel import thread_map

TREES = 6
LEAF = 256
ALIKE_PATCHES = 0.72
MAX_SHIFT = 0.16 * SIDE
SHORTLIST = 12
BEST_LANDMARKS = 5
LEAST_AGREEMENT = 0.74
LEAST_OVERLAY = 0.72
RUNNER_UP_OVERLAY = 0.85
CANDIDATES = 3
MOVED_CANDIDATES = 6
MOVED = 1.0
PAIRS_A_BATCH = 2048


class Candidate(NamedTuple):
    first: int
    second: int
    warp: NDArray[Any]
    """Roughly where each point of the first image lies in the second. See `likeness.rescaled`."""


def candidates(prints: Fingerprints) -> list[Candidate]:
    """A few likely partners for each image. Each step is dearer and sees fewer pairs."""
    pairs = _shortlist(prints)
    batches = np.array_split(pairs, len(pairs) // PAIRS_A_BATCH + 1)
    fits = thread_map(lambda batch: _fit(prints, batch), batches)
    agreement, warps = map(np.concatenate, zip(*fits, strict=True))
    kept = np.flatnonzero(agreement > LEAST_AGREEMENT)
    found = [Candidate(int(pairs[i, 0]), int(pairs[i, 1]), rescaled(warps[i], 1 / SIDE)) for i in kept]
    overlay = np.array([_overlay(prints, each) for each in found])
    least = np.full(len(found), RUNNER_UP_OVERLAY)
    least[_best(pairs[kept], overlay, 1)] = LEAST_OVERLAY
    chosen = _best(pairs[kept], overlay, CANDIDATES)
    # A cropped slice fits its scan's other slices almost as well as its original, so it gets more tries.
    moved = np.flatnonzero(abs(warps[kept] - np.eye(2, 3)).max((1, 2)) > MOVED)
    chosen = np.union1d(chosen, moved[_best(pairs[kept[moved]], overlay[moved], MOVED_CANDIDATES)])
    return [found[i] for i in chosen if overlay[i] > least[i]]


def _shortlist(prints: Fingerprints) -> Rows:
    """(pairs, 2): the images that share most landmarks, and at least two."""
    patches, places = prints.patches.reshape(-1, prints.patches.shape[-1]), prints.places.reshape(-1, 2)

    def matches(seed: int) -> Rows:
        found = []
        for leaf in leaves(patches, LEAF, seed):
            vectors = unit(patches[leaf])
            similarity = vectors @ vectors.T.copy()
            np.fill_diagonal(similarity, -1)
            found.append(leaf[np.stack(closest(similarity, 2, ALIKE_PATCHES))])
        first, second = np.sort(np.hstack(found), axis=0)
        near = abs(places[first] - places[second]).max(1) <= MAX_SHIFT
        return np.asarray((first * len(patches) + second)[near])

    distinct, _ = np.unique(np.concatenate(list(thread_map(matches, range(TREES)))), return_counts=True)
    first, second = np.array(np.divmod(distinct, len(patches))) // LANDMARKS
    keys, votes = np.unique((first * len(patches) + second)[first != second], return_counts=True)
    pairs = np.stack(np.divmod(keys[votes > 1], len(patches)), 1)
    return pairs[_best(pairs, votes[votes > 1], SHORTLIST)]


def _best(pairs: Rows, scores: NDArray[Any], count: int) -> Rows:
    """The indices of the pairs that are among the `count` best of either image, the best first."""
    order = np.argsort(-scores, kind="stable")
    images = pairs[order].ravel()
    by_image = np.argsort(images, kind="stable")
    rank = np.arange(len(images)) - np.searchsorted(images[by_image], images[by_image])
    return order[np.unique(by_image[rank < count] // 2)]


def _fit(prints: Fingerprints, pairs: Rows) -> tuple[NDArray[Any], NDArray[Any]]:
    """How well each pair's landmarks agree in look and place, and the shift and stretch between them."""
    first, second = pairs.T
    similarity = unit(prints.patches[first]) @ unit(prints.patches[second]).swapaxes(1, 2)
    alike = similarity.max(2)
    start = prints.places[first].astype(np.float32)
    moves = prints.places[second[:, None], similarity.argmax(2)] - start
    usable = (alike > 0.7) & (abs(moves).max(2) <= MAX_SHIFT)
    weight = usable * alike**8
    for _ in range(3):  # a line for each axis, fitted again with less weight on the landmarks that lie off it
        share = (weight / (weight.sum(1, keepdims=True) + 1e-9))[..., None]
        centre, shift = (share * start).sum(1, keepdims=True), (share * moves).sum(1, keepdims=True)
        arms = start - centre
        stretch = (share * arms * moves).sum(1, keepdims=True) / ((share * arms**2).sum(1, keepdims=True) + 4)
        misses = ((moves - shift - stretch * arms) ** 2).sum(2)
        weight = usable * alike**8 / (1 + misses) ** 2
    agreement = np.sort(alike * (misses < 1.5**2))[:, -BEST_LANDMARKS:].mean(1)
    warps = np.concatenate([np.eye(2) * (1 + stretch), (shift - stretch * centre).swapaxes(1, 2)], 2)
    return agreement, warps


def _overlay(prints: Fingerprints, pair: Candidate) -> float:
    """How alike the two layouts are when one is laid over the other."""
    first, second = prints.layouts[[pair.first, pair.second]].reshape(2, LAYOUT_SIDE, -1).astype(np.float32)
    moved = cv2.warpAffine(
        second, rescaled(pair.warp, LAYOUT_SIDE), first.shape, flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    )
    middle = np.s_[5:-5, 5:-5]
    return cosine(first[middle], moved[middle])
