"""Uploaded files on disk, and the inputs among them under the names that the client gave."""

import re
from dataclasses import dataclass, replace
from itertools import count, islice
from pathlib import Path
from typing import BinaryIO

from fastapi import HTTPException

from pleura.imaging.discovery import is_clutter
from pleura.imaging.formats import format_of
from pleura.imaging.image import Series
from pleura.inference.model import expand
from pleura.inference.results import Result

MOST_DEPTH, LONGEST_NAME = 32, 1024
DETACHED_HEADERS = (".mhd", ".nhdr")  # their voxels are in a file beside them
UNSAFE = re.compile(r'[\x00-\x1f<>:"|?*]')


@dataclass(frozen=True)
class Input:
    name: str
    source: Path | Series
    files: tuple[Path, ...]
    """All that it is read from."""
    upload: "Upload"

    def named(self, result: Result) -> Result:
        """The result under the uploaded name, with no path of the server in its texts."""

        def told(text: str | None) -> str | None:
            return text and text.replace(str(self.source), self.name).replace(str(self.upload.folder), "")

        return replace(result, path=self.name, reason=told(result.reason), note=told(result.note))


class Upload:
    """One request's files. Names with slashes make a tree, and bare ones share a folder of their own."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.size = 0
        self.files: dict[Path, str] = {}
        self._folders: dict[tuple[str, ...], Path] = {}
        self._numbers = count(2)
        folder.mkdir()

    def create(self, name: str) -> BinaryIO:
        *parents, base = [part for part in re.split(r"[/\\]", name) if part not in ("", ".")] or ["file"]
        if len(parents) > MOST_DEPTH or len(name.encode()) > LONGEST_NAME:
            raise HTTPException(
                400, f"A name is over {LONGEST_NAME:,} bytes long or {MOST_DEPTH} folders deep."
            )
        path = self._free(self._folder(tuple(parents)), base)
        if path.name != _safe(base) and base.lower().endswith(
            DETACHED_HEADERS
        ):  # it would read the wrong voxels
            raise HTTPException(400, f"Two headers are named {name}. Put each in a folder with its voxels.")
        self.files[path] = name
        return path.open("xb")

    def inputs(self) -> list[Input]:
        """In the order of the upload. Folders are searched as on the command line."""
        sources = self._loose() if () in self._folders else []
        for parts, folder in self._folders.items():
            if len(parts) == 1:
                sources += [one for one in expand(_holder(folder)) if isinstance(one, Path | Series)]
        names = self.files | {folder: "/".join(parts) for parts, folder in self._folders.items()}
        places = {path: place for place, path in enumerate(names)}

        def described(source: Path | Series) -> Input:
            if isinstance(source, Path):
                return Input(names[source], source, (source, *_voxels_beside(source)), self)
            folder = source.files[0].parent
            name = "/".join(filter(None, [names[folder], *source.path.relative_to(folder).parts]))
            return Input(name or "series", source, source.files, self)

        return sorted(map(described, sources), key=lambda one: places[one.files[0]])

    def _loose(self) -> list[Path | Series]:
        """Each bare file is answered, unless it is part of a volume or comes with a series."""
        folder = self._folders[()]
        files = [path for path in self.files if path.parent == folder]
        found = set(expand(folder) if len(files) > 1 else ())
        series = [one for one in found if isinstance(one, Series)]
        used = {path for one in series for path in one.files}
        used.update(voxels for path in files for voxels in _voxels_beside(path))
        if series:
            others = set(files) - found - used
            used.update(path for path in others if is_clutter(path.name) or format_of(path) == "DICOM")
        return [*series, *(path for path in files if path not in used)]

    def _folder(self, parts: tuple[str, ...]) -> Path:
        if parts not in self._folders:
            if len(parts) > 1:
                folder = self._free(self._folder(parts[:-1]), parts[-1])
            else:
                folder = self.folder / str(len(self._folders))
            folder.mkdir()
            self._folders[parts] = folder
        return self._folders[parts]

    def _free(self, folder: Path, name: str) -> Path:
        path = wanted = folder / _safe(name)
        while path.exists():
            path = wanted.with_stem(f"{wanted.stem}~{next(self._numbers)}")
        return path


def _holder(folder: Path) -> Path:
    """The deepest folder that has all of it. The client named those above, so they may be hidden ones."""
    first, *others = islice(folder.iterdir(), 2)
    return folder if others or not first.is_dir() else _holder(first)


def _safe(name: str) -> str:
    """As it is where any file system takes it, since the search and detached headers go by names."""
    name = UNSAFE.sub("_", name).rstrip(". ") or "_"
    return name if len(name.encode()) <= 200 else name[:24] + name[-24:]


def _voxels_beside(path: Path) -> list[Path]:
    if path.suffix.lower() not in DETACHED_HEADERS:
        return []
    from pleura.imaging.voxel_headers import metaimage_header, nrrd_header

    try:
        voxels = (nrrd_header if path.suffix.lower() == ".nhdr" else metaimage_header)(path).file
    except Exception:
        return []  # reading it names the cause
    return [voxels] if voxels != path else []
