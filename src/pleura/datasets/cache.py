"""Each image decoded once and kept on disk, so that a data set of any size needs little memory."""

import hashlib
import os
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from pleura.datasets.manifest import Manifest, Skipped, Strings
from pleura.errors import PleuraError
from pleura.imaging.canvas import Canvas, Pixels
from pleura.imaging.image import UnreadableError
from pleura.imaging.reader import read_image
from pleura.parallel import thread_map
from pleura.preprocessing.chain import Preprocessing
from pleura.progress import track
from pleura.storage import cache_folder

DECODING_VERSION = 2  # raise it when a reader or the preprocessing gives other pixels
IMAGES_A_COMMIT = 256
SCHEMA = """CREATE TABLE IF NOT EXISTS canvases (
    path BLOB PRIMARY KEY, stamp TEXT, digest TEXT,
    width INT, height INT, modality TEXT, aspect REAL, pixels BLOB)"""


@dataclass(frozen=True)
class Films:
    """The readable rows of a manifest, with their preprocessed pixels at hand."""

    manifest: Manifest
    preprocessing: Preprocessing
    database: Path
    sizes: NDArray[np.int64]
    """(images, 2): each file's own width and height."""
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
            sizes=self.sizes[rows],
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
        return (Canvas(planes[0], *rest) for planes, *rest in self._stored(rows))

    def pixels(self, rows: Iterable[int]) -> Pixels:
        """(rows, side, side)."""
        return np.stack([canvas.pixels for canvas in self.canvases(rows)])

    def enhanced(self, rows: Iterable[int]) -> Pixels:
        """The same after denoising and CLAHE, where the preprocessing has them."""
        return np.stack([planes[-1] for planes, *_ in self._stored(rows)])

    def _stored(self, rows: Iterable[int] | None) -> Iterator[tuple[Any, ...]]:
        """Each row's planes of pixels, and the other fields of its canvas."""
        side = self.preprocessing.side
        with connected(self.database) as database:
            for row in range(len(self)) if rows is None else rows:
                query = "SELECT pixels, width, height, modality, aspect FROM canvases WHERE path = ?"
                [(pixels, *rest)] = database.execute(query, [os.fsencode(self.manifest.paths[row])])
                yield np.frombuffer(pixels, np.uint8).reshape(-1, side, side), *rest


def cache_file(contents: str) -> Path:
    """The database for what is so described."""
    file = cache_folder() / f"{_digest(f'{DECODING_VERSION} {contents}'.encode())}.sqlite"
    file.touch(mode=0o600)  # it holds patients' images
    return file


def decode(manifest: Manifest, preprocessing: Preprocessing) -> Films:
    """Decode what is new or changed. Rows that cannot be read move to the manifest's `skipped`."""
    file = cache_file(str(replace(preprocessing, colours="grey")))
    with connected(file) as database:
        database.execute(SCHEMA)
        failures = _refresh(database, manifest.paths, preprocessing)
        readable = manifest.take(np.array([path not in failures for path in manifest.paths], bool))
        query = "SELECT width, height, digest, modality FROM canvases WHERE path = ?"
        found = [database.execute(query, [os.fsencode(path)]).fetchone() for path in readable.paths]
    skipped = (*manifest.skipped, *(Skipped(*failure) for failure in failures.items()))
    if not found:
        first = f" The first: {skipped[0].reason}" if skipped else ""
        raise PleuraError(f"No image of {manifest.name} can be read ({len(skipped):,} tried).{first}")
    facts = np.array(found, object)
    sizes = facts[:, :2].astype(np.int64)
    return Films(replace(readable, skipped=skipped), preprocessing, file, sizes, facts[:, 2], facts[:, 3])


def _refresh(database: sqlite3.Connection, paths: Strings, preprocessing: Preprocessing) -> dict[str, str]:
    """Store the images that the cache lacks. Returns the reason for each path that failed."""
    failures: dict[str, str] = {}

    def is_fresh(path: str) -> bool:
        query = "SELECT 1 FROM canvases WHERE path = ? AND stamp = ?"
        return bool(database.execute(query, [os.fsencode(path), _stamp(path)]).fetchall())

    def record(path: str) -> tuple[Any, ...] | None:
        stamp = _stamp(path)
        try:
            canvas = preprocessing(read_image(path))
        except UnreadableError as error:
            failures[path] = str(error)
            return None
        pixels = canvas.pixels.tobytes()
        planes = pixels + (preprocessing.enhance(canvas).tobytes() if preprocessing.enhances else b"")
        facts = canvas.width, canvas.height, canvas.modality, canvas.aspect
        return os.fsencode(path), stamp, _digest(pixels), *facts, planes

    stale = [path for path in dict.fromkeys(paths) if not is_fresh(path)]
    records = filter(None, track(thread_map(record, stale), "Decoding", len(stale)))
    while batch := list(islice(records, IMAGES_A_COMMIT)):
        with database:
            database.executemany("INSERT OR REPLACE INTO canvases VALUES (?, ?, ?, ?, ?, ?, ?, ?)", batch)
    return {path: failures[path] for path in stale if path in failures}


@contextmanager
def connected(file: Path) -> Iterator[sqlite3.Connection]:
    try:
        with closing(sqlite3.connect(file, timeout=600, check_same_thread=False)) as database:
            # A cache can be made again, so large pages and no waiting for the disk.
            database.executescript("PRAGMA page_size = 16384; PRAGMA synchronous = OFF")
            yield database
    except sqlite3.Error as error:
        raise PleuraError(
            f"The image cache {file} failed: {error}. It is safe to delete; PLEURA_CACHE moves it."
        ) from error


def _stamp(path: str) -> str:
    """Changes whenever the file does."""
    try:
        status = Path(path).stat()
    except OSError:
        return ""
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:24]
