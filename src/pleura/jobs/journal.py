"""What `predict --out` has done so far, so that a broken run goes on and shards are merged."""

import hashlib
import json
import os
import threading
import zlib
from base64 import b64decode, b64encode
from collections.abc import Callable, Iterable
from dataclasses import dataclass, fields, is_dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from pleura.imaging.formats import format_of
from pleura.imaging.image import Series
from pleura.imaging.reader import Source
from pleura.inference import heatmaps, results
from pleura.reports import predictions, sections
from pleura.reports.folders import renumbered
from pleura.reports.predictions import Drawn
from pleura.storage import replacing

JOURNAL = "journal.txt"  # a line for each input: its key, a checksum, and its entry as JSON


@dataclass(frozen=True)
class Entry:
    drawn: Drawn
    model: str
    """The checksum of the model that answered."""
    files: dict[str, int]
    """The checksum of each overlay and DICOM object, by its path in the output folder."""
    no_dicom: str | None
    """Why it got no DICOM objects."""

    def renumbered(self, number: int) -> "Entry":
        links = tuple(link._replace(file=renumbered(link.file, number)) for link in self.drawn.overlays)
        names = tuple(renumbered(name, number) for name in self.drawn.files)
        files = {renumbered(name, number): checksum for name, checksum in self.files.items()}
        return replace(self, drawn=replace(self.drawn, overlays=links, files=names), files=files)


class Journal:
    """It adds to the journal on one desk, and finds entries on all. Threads can share it."""

    def __init__(self, folder: Path, desk: Path) -> None:
        self._folder, self._path = folder, desk / JOURNAL
        self._adding = threading.Lock()
        self._places: dict[bytes, tuple[Path, int]] = {}
        for path in sorted(desk.parent.glob(f"*/{JOURNAL}"), key=lambda path: path.stat().st_mtime_ns):
            with path.open("rb") as lines:
                start = 0
                for line in lines:
                    key, _, rest = line.rstrip(b"\n").partition(b" ")
                    if rest[:8] == _checksum(key, rest[9:]):
                        self._places[key] = path, start + len(key) + 10
                    start += len(line)

    def __len__(self) -> int:
        """Of the entries that were there at the start."""
        return len(self._places)

    def find(self, key: str, number: int | None = None) -> Entry | None:
        """None unless its files are as they were written. They are copied if they bear another `number`."""
        if not (place := self._places.get(key.encode())):
            return None
        with place[0].open("rb") as lines:
            lines.seek(place[1])
            text = lines.readline()
        try:
            entry: Entry = json.loads(text, object_hook=_rebuilt)
            contents = {name: (self._folder / name).read_bytes() for name in entry.files}
        except (FileNotFoundError, KeyError, TypeError):  # the last two: of another build's results
            return None
        if any(zlib.crc32(contents[name]) != checksum for name, checksum in entry.files.items()):
            return None
        if number is None or all(renumbered(name, number) == name for name in contents):
            return entry
        # From the bytes that were checked: another input of the same name may be taking the old place.
        for name, content in contents.items():
            with replacing(self._folder / renumbered(name, number)) as partial:
                partial.write_bytes(content)
        self.add(key, entry := entry.renumbered(number))
        return entry

    def add(self, key: str, entry: Entry) -> None:
        text = json.dumps(_plain(entry), separators=(",", ":")).encode()
        with self._adding, self._path.open("ab") as lines:  # the line break first, to end any torn line
            lines.write(b"\n%s %s %s" % (key.encode(), _checksum(key.encode(), text), text))

    def checksums(self, files: Iterable[str]) -> dict[str, int]:
        return {name: zlib.crc32((self._folder / name).read_bytes()) for name in files}


def digest(*values: Any) -> str:
    return hashlib.sha256(json.dumps(values).encode()).hexdigest()[:24]


def stamp(source: Source) -> Any:
    """It changes when the input does. None where that cannot be told."""
    if isinstance(source, np.ndarray):
        return source.shape, source.dtype.str, hashlib.sha256(source.tobytes()).hexdigest()
    if not isinstance(source, str | os.PathLike | Series):
        return None
    try:
        files = source.files if isinstance(source, Series) else _with_voxels(Path(source))
        # The time of the last change of status moves even where a copy keeps the time of modification.
        states = ((str(file), file.stat()) for file in files)
        return [(name, state.st_size, state.st_mtime_ns, state.st_ctime_ns) for name, state in states]
    except Exception:  # reading it will name the cause
        return None


def _with_voxels(path: Path) -> tuple[Path, ...]:
    if not path.is_file():
        raise FileNotFoundError(path)
    if (name := format_of(path)) not in ("NRRD", "MetaImage"):
        return (path,)
    from pleura.imaging.voxel_files import HEADERS

    return path, HEADERS[name](path).file


def _checksum(key: bytes, text: bytes) -> bytes:
    return b"%08x" % zlib.crc32(text, zlib.crc32(key))


def _plain(value: Any) -> Any:
    """For JSON, with nothing rounded. An object is its type's name with its arguments."""
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, list):
        return [*map(_plain, value)]
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, np.ndarray):
        return {"ndarray": [b64encode(value.tobytes()).decode(), value.dtype.str, value.shape]}
    if is_dataclass(value):
        arguments = [getattr(value, field.name) for field in fields(value)]
    else:
        arguments = [*(value.items() if isinstance(value, dict) else value)]
    return {type(value).__name__: _plain(arguments)}


def _rebuilt(plain: dict[str, list[Any]]) -> Any:
    [(name, arguments)] = plain.items()
    return _BUILDERS[name](*arguments)


# All that a journal can make: the records that a result and its pictures consist of.
_BUILDERS: dict[str, Callable[..., Any]] = {
    **{
        name: kind
        for module in (heatmaps, results, predictions, sections)
        for name, kind in vars(module).items()
        if isinstance(kind, type) and (is_dataclass(kind) or issubclass(kind, tuple))
    },
    "Entry": Entry,
    "tuple": lambda *items: items,
    "dict": lambda *items: dict(items),
    "ndarray": lambda text, dtype, shape: np.frombuffer(b64decode(text), dtype).reshape(shape).copy(),
}
