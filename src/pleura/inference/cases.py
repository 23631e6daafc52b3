"""The training images that a graph's nodes stand for."""

import hashlib
import json
from collections.abc import Iterable
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

from pleura.inference.model_file import ModelFile
from pleura.inference.results import MOST_SIMILAR, SimilarCase

CASES = "cases.json"


def record_cases(labels: list[str], paths: list[str]) -> tuple[dict[str, bytes], dict[str, str]]:
    """The model's part, and the run folder's file. Only the file has the paths."""
    listing = json.dumps([[path, _size(path)] for path in paths])
    part = {"labels": labels, "listing": hashlib.sha256(listing.encode()).hexdigest()}
    return {CASES: json.dumps(part).encode()}, {CASES: listing}


class Cases:
    def __init__(self, file: ModelFile) -> None:
        self._file = file

    def similar(self, links: Iterable[tuple[int, float]]) -> list[SimilarCase]:
        """The first few of these nodes, each given with its similarity."""
        return [
            SimilarCase(self._part["labels"][node] or "No Finding", round(similarity, 4), self._path(node))
            for node, similarity in islice(links, MOST_SIMILAR)
        ]

    def _path(self, node: int) -> str | None:
        path, size = self._listing[node] if self._listing else (None, None)
        return path if path and _size(path) == size else None

    @cached_property
    def _part(self) -> Any:
        return json.loads(self._file.parts[CASES])

    @cached_property
    def _listing(self) -> Any:
        """The run's own list of its training images, if it lies beside the model file."""
        file = self._file.path and self._file.path.with_name(CASES)
        listing = file.read_bytes() if file and file.is_file() else b""
        return json.loads(listing) if hashlib.sha256(listing).hexdigest() == self._part["listing"] else None


def _size(path: str) -> int | None:
    return Path(path).stat().st_size if Path(path).is_file() else None
