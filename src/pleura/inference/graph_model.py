"""A graph model, which also names the training images that it linked an input to."""

from functools import cached_property
from typing import Any

from numpy.typing import NDArray

from pleura.inference.cases import Cases
from pleura.inference.model import Model
from pleura.inference.results import SimilarCase


class GraphModel(Model):
    def _similar(self, outputs: list[NDArray[Any]]) -> list[SimilarCase]:
        [nodes], [similarities] = outputs
        return self._cases.similar(zip(nodes.tolist(), similarities.tolist(), strict=False))

    @cached_property
    def _cases(self) -> Cases:
        return Cases(self.file)
