"""`pleura preprocess`."""

import os
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import takewhile
from pathlib import Path
from typing import Any

from pleura.engine import workers
from pleura.errors import PleuraError
from pleura.imaging.discovery import DICOM_ENDINGS, PICTURE_ENDINGS, VOXEL_ENDINGS
from pleura.imaging.image import Series, UnreadableError
from pleura.imaging.reader import Source, read_image
from pleura.inference.guard import Guard, Pose
from pleura.inference.model import Inputs, expand
from pleura.inference.model_file import ModelFile
from pleura.jobs.staging import staged
from pleura.parallel import thread_map
from pleura.preprocessing.chain import Preprocessing
from pleura.preprocessing.settings import PUBLISHED, configured
from pleura.preprocessing.steps import steps
from pleura.progress import say, track
from pleura.reports.sheets import IMAGES, SHEETS, Processed, prepare_folders, write_index, write_pictures

LONGEST_NAME = 180  # bytes, which leaves room for a number and a temporary name


def preprocess(
    inputs: Inputs,
    *,
    out: str | os.PathLike[str],
    settings: Mapping[str, Any] | None = None,
    model: str | os.PathLike[str] | None = None,
) -> list[Processed]:
    """Write each image after the chain, a sheet of its steps, and report.html to the folder `out`.

    The chain is DeepChestGNN's as published, or else the model's; `settings` change it.
    A bad input gives a result with a `reason`.
    """
    chain, guard = (PUBLISHED, None) if model is None else _replayed(model)
    chain = configured(chain, settings or {})
    sources = [file for one in expand(inputs) for file in (one.files if isinstance(one, Series) else [one])]

    def work(item: tuple[Source, Path]) -> Processed:
        source, name = item
        label = os.fspath(source) if isinstance(source, str | os.PathLike) else "<array>"
        try:
            image = read_image(source)
        except UnreadableError as error:
            say(str(error))
            return Processed(label, reason=str(error))
        pose = guard.check(chain(image)).pose if guard else Pose()
        return Processed(label, *write_pictures(folder, name, steps(chain, image, pose.undo)))

    def moved(path: Path | None) -> Path | None:
        return path and Path(out) / path.relative_to(folder)

    named = zip(sources, _distinct(_names(sources)), strict=True)
    with staged(out, (IMAGES, SHEETS)) as folder:
        prepare_folders(folder)
        results = list(track(thread_map(work, named, workers()), "Preprocessing", len(sources)))
        write_index(folder, results, chain)
    return [replace(result, image=moved(result.image), sheet=moved(result.sheet)) for result in results]


def _replayed(model: str | os.PathLike[str]) -> tuple[Preprocessing, Guard]:
    file = ModelFile.open(model)
    if file.kind not in ("network", "graph"):
        raise PleuraError(f"{file.name} looks at lesions, not at whole images: it has no image chain")
    return file.preprocessing, Guard(file.guard, file.guard_rules)


def _names(sources: Sequence[Source]) -> list[Path]:
    """Each one's path below the folder that holds them all, so that class folders are kept."""
    files = {
        number: Path(os.path.abspath(source))  # noqa: PTH100 - links keep their own names
        for number, source in enumerate(sources)
        if isinstance(source, str | os.PathLike) and os.path.isfile(source)  # noqa: PTH113 - never raises
    }
    levels = zip(*(file.parts[1:-1] for file in files.values()), strict=False)
    shared = len(list(takewhile(lambda folders: len(set(folders)) == 1, levels)))
    names = {number: Path(*file.parts[1 + shared : -1], _stem(file)) for number, file in files.items()}
    return [names.get(number, Path("array")) for number in range(len(sources))]


def _stem(file: Path) -> str:
    """Only a known ending is dropped: DICOM files are often named by dotted numbers."""
    endings = (*PICTURE_ENDINGS, *VOXEL_ENDINGS, *DICOM_ENDINGS)
    ending = next((ending for ending in endings if file.name.lower().endswith(ending)), "")
    stem = file.name[: len(file.name) - len(ending)]
    return os.fsencode(stem)[:LONGEST_NAME].decode(errors="ignore").lstrip(".") or "image"


def _distinct(names: list[Path]) -> Iterator[Path]:
    """Number the names that repeat, even on a disk that ignores case, or that would be a folder's."""
    folders = {folder for name in names for folder in name.parents if folder.suffix}
    taken = {str(folder.with_suffix("")).casefold() for folder in folders}
    repeats: Counter[Path] = Counter()
    for name in names:
        free = name
        while str(free).casefold() in taken:
            repeats[name] += 1
            free = name.with_name(f"{name.name}-{repeats[name] + 1}")
        taken.add(str(free).casefold())
        yield free
