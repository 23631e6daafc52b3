"""A graph model, which also names the training images that it linked an input to."""

import hashlib
import json
from functools import cached_property
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from pleura.inference.model import Model
from pleura.inference.results import MOST_SIMILAR, SimilarCase

CASES = "cases.json"


def record_cases(labels: list[str], paths: list[str]) -> tuple[dict[str, bytes], dict[str, str]]:
    """The model's part, and the run folder's file. Only the file has the paths."""
    listing = json.dumps([[path, _size(path)] for path in paths])
    part = {"labels": labels, "listing": hashlib.sha256(listing.encode()).hexdigest()}
    return {CASES: json.dumps(part).encode()}, {CASES: listing}


class GraphModel(Model):
    def _similar(self, outputs: list[NDArray[Any]]) -> list[SimilarCase]:
        [nodes], [similarities] = outputs
        return [
            SimilarCase(self._cases["labels"][node] or "No Finding", round(similarity, 4), self._path(node))
            for node, similarity in zip(nodes.tolist(), similarities[:MOST_SIMILAR].tolist(), strict=False)
        ]

    def _path(self, node: int) -> str | None:
        path, size = self._listing[node] if self._listing else (None, None)
        return path if path and _size(path) == size else None

    @cached_property
    def _cases(self) -> Any:
        return json.loads(self.file.parts[CASES])

    @cached_property
    def _listing(self) -> Any:
        """The run's own list of its training images, if it lies beside the model file."""
        file = self.file.path and self.file.path.with_name(CASES)
        listing = file.read_bytes() if file and file.is_file() else b""
        return json.loads(listing) if hashlib.sha256(listing).hexdigest() == self._cases["listing"] else None


def _size(path: str) -> int | None:
    return Path(path).stat().st_size if Path(path).is_file() else None
