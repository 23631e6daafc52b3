"""Each image decoded once and kept on disk, so that a data set of any size needs little memory."""

import os
import random
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from pleura.datasets.decoding import decoded, digest_of, stamp
from pleura.datasets.manifest import Manifest, Skipped, Strings
from pleura.datasets.store import Store
from pleura.errors import PleuraError
from pleura.imaging.canvas import Canvas, Pixels
from pleura.parallel import thread_map
from pleura.preprocessing.chain import Preprocessing
from pleura.progress import track
from pleura.storage import cache_folder

DECODING_VERSION = 2  # raise it when a reader or the preprocessing gives other pixels
IMAGES_A_BATCH = 64
RECORDS_A_BATCH = 8192
DETACHED = (".mhd", ".nhdr")  # their pixels lie in other files, so their own stamps prove nothing


@dataclass(frozen=True)
class Films:
    """The readable rows of a manifest, with their preprocessed pixels at hand.

    Pixels are stored under their own digest, so they stay the same whatever happens to the files later.
    """

    manifest: Manifest
    preprocessing: Preprocessing
    store: Store
    keys: Strings
    sizes: NDArray[np.int64]
    """(images, 2): each file's own width and height."""
    aspects: NDArray[np.float64]
    digests: Strings
    """Equal for images with equal preprocessed pixels."""
    modalities: Strings
    """What each file says it is; None for picture files."""

    def __len__(self) -> int:
        return len(self.manifest)

    def take(self, rows: NDArray[Any]) -> Self:
        """The rows given by index or by mask."""
        return replace(
            self,
            manifest=self.manifest.take(rows),
            keys=self.keys[rows],
            sizes=self.sizes[rows],
            aspects=self.aspects[rows],
            digests=self.digests[rows],
            modalities=self.modalities[rows],
        )

    @property
    def known_modalities(self) -> Strings:
        """What each file says it is, or else its table; empty where neither does."""
        told = self.manifest.details.get("modality", self.modalities)
        return np.array(
            [own or other or "" for own, other in zip(self.modalities, told, strict=True)], object
        )

    def canvases(self, rows: Iterable[int] | None = None) -> Iterator[Canvas]:
        for row, planes in self._stored(range(len(self)) if rows is None else rows):
            width, height = self.sizes[row].tolist()
            yield Canvas(planes[0], width, height, self.modalities[row], float(self.aspects[row]))

    def pixels(self, rows: Iterable[int]) -> Pixels:
        """(rows, side, side)."""
        return np.stack([planes[0] for _, planes in self._stored(rows)])

    def enhanced(self, rows: Iterable[int]) -> Pixels:
        """The same after denoising and CLAHE, where the preprocessing has them."""
        return np.stack([planes[-1] for _, planes in self._stored(rows)])

    def _stored(self, rows: Iterable[int]) -> Iterator[tuple[int, Pixels]]:
        """Each row with its planes of pixels. Those that the cache has lost are decoded again."""
        side, remaining = self.preprocessing.side, iter(rows)
        while batch := list(islice(remaining, IMAGES_A_BATCH)):
            found = dict(zip(batch, self.store.get([self.keys[row].encode() for row in batch]), strict=True))
            lost = [row for row, planes in found.items() if planes is None]
            again = dict(zip(lost, thread_map(self._decoded_again, lost), strict=True))
            self.store.put((self.keys[row].encode(), planes) for row, planes in again.items())
            for row in batch:
                yield row, np.frombuffer(found[row] or again[row], np.uint8).reshape(-1, side, side)

    def _decoded_again(self, row: int) -> bytes:
        path, _, planes = decoded(self.manifest.paths[row], self.preprocessing)
        if digest_of(planes) != self.keys[row]:
            raise PleuraError(f"{path} has changed since this run began, and the cache has lost its pixels.")
        return planes


def cache_file(contents: str) -> Path:
    """The database for what is so described."""
    return cache_folder() / f"{digest_of(f'{DECODING_VERSION} {contents}'.encode())}.sqlite"


def stores(preprocessing: Preprocessing) -> tuple[Store, Store]:
    """Records by path, and pixels by digest. They lie apart, so that checking freshness reads little."""
    chain = replace(preprocessing, colours="grey")
    return Store(cache_file(f"records {chain}")), Store(cache_file(f"pixels {chain}"))


def decode(manifest: Manifest, preprocessing: Preprocessing) -> Films:
    """Decode what is new or changed. Rows that cannot be read move to the manifest's `skipped`."""
    records, failures = _refresh(list(dict.fromkeys(manifest.paths)), preprocessing)
    readable = manifest.take(np.array([path in records for path in manifest.paths], bool))
    skipped = (*manifest.skipped, *(Skipped(*failure) for failure in failures.items()))
    if not records:
        first = f" The first: {skipped[0].reason}" if skipped else ""
        raise PleuraError(f"No image of {manifest.name} can be read ({len(skipped):,} tried).{first}")
    keys, digests, modalities = (np.empty(len(readable), object) for _ in range(3))
    numbers = np.empty((len(readable), 3))
    for row, path in enumerate(readable.paths):
        _, keys[row], digests[row], modality, width, height, aspect = records[path].split("\t")
        modalities[row], numbers[row] = modality or None, (int(width), int(height), float(aspect))
    sizes, aspects, pixels = numbers[:, :2].astype(np.int64), numbers[:, 2], stores(preprocessing)[1]
    readable = replace(readable, skipped=skipped)
    return Films(readable, preprocessing, pixels, keys, sizes, aspects, digests, modalities)


def _refresh(paths: list[str], preprocessing: Preprocessing) -> tuple[dict[str, str], dict[str, str]]:
    """Store the images that the cache lacks. Returns each path's record, or the reason why it has none."""
    index, pixels = stores(preprocessing)
    records: dict[str, str] = {}
    failures: dict[str, str] = {}

    def lacking(some: Sequence[str]) -> list[str]:
        for path, stored in zip(some, index.get(list(map(os.fsencode, some))), strict=True):
            if stored and (record := stored.decode()).startswith(f"{stamp(path)}\t"):
                records[path] = record
        return [path for path in some if path not in records]

    def still_lacking(batches: list[list[str]]) -> Iterator[str | None]:
        """Runs that start together go in different orders, and skip what another has stored meanwhile."""
        random.SystemRandom().shuffle(batches)
        for batch in batches:
            wanted = lacking(batch)
            yield from (*wanted, *[None] * (len(batch) - len(wanted)))

    stale = [path for some in _batches(paths, RECORDS_A_BATCH) for path in lacking(some)]
    wanted = filter(None, track(still_lacking(_batches(stale, IMAGES_A_BATCH)), "Decoding", len(stale)))
    results = thread_map(lambda path: decoded(path, preprocessing), wanted)
    while done := list(islice(results, IMAGES_A_BATCH)):
        failures |= {each.path: each.record for each in done if not each.planes}
        done = [each for each in done if each.planes]
        records |= {each.path: each.record for each in done}
        pixels.put((each.record.split("\t")[1].encode(), each.planes) for each in done)
        lasting = (each for each in done if not each.path.lower().endswith(DETACHED))
        index.put((os.fsencode(each.path), each.record.encode()) for each in lasting)
    return records, {path: failures[path] for path in stale if path in failures}


def _batches(paths: list[str], size: int) -> list[list[str]]:
    return [paths[start : start + size] for start in range(0, len(paths), size)]
