"""From one image to its lesion and its logits, with no guard and no calibration."""

import json
from collections.abc import Mapping
from dataclasses import asdict
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pleura.engine import Engine
from pleura.errors import PleuraError
from pleura.imaging.image import Image
from pleura.inference.results import Outline
from pleura.radiomics.frames import Framing
from pleura.radiomics.scaling import Scaling
from pleura.radiomics.segmentation import Lesion, contours
from pleura.radiomics.survey import Surveyor

METHOD, SEGMENTER, APPEARANCE = "lesions.json", "segmenter.onnx", "appearance.onnx"  # the model file's parts


class Assessment(NamedTuple):
    logits: NDArray[np.float32]
    lesion: Lesion
    links: list[tuple[int, float]]
    """The nearest training nodes, and their similarities."""


class LesionScorer:
    """`network` is the graph network with its training nodes, or an engine that already runs it."""

    def __init__(self, network: bytes | Engine, parts: Mapping[str, bytes]) -> None:
        method = json.loads(parts[METHOD])
        self._graph = network if isinstance(network, Engine) else Engine(network)
        self.framing = Framing(**method["framing"])
        segmenter = Engine(parts[SEGMENTER]) if SEGMENTER in parts else None
        self._survey = Surveyor(self.framing, method["filter"], method["surroundings"], segmenter)
        if unknown := set(method["features"]) - set(self._survey.names):
            raise PleuraError(f"The model needs the feature {min(unknown)}, which this Pleura does not have")
        self._columns = [self._survey.names.index(name) for name in method["features"]]
        self._scaling = Scaling(**method["scaling"])
        self._appearance = Engine(parts[APPEARANCE]) if APPEARANCE in parts else None

    def segment(self, image: Image) -> Lesion:
        """The mask is in the image's own pixels."""
        return self._survey(image).lesion

    def assess(self, image: Image) -> Assessment:
        lesion, features, view = self._survey(image)
        node = self._scaling(features[self._columns])
        if self._appearance:
            node = np.append(node, self._appearance(view[None]))
        logits, nearest, distances = self._graph(node)
        links = list(zip(nearest.tolist(), np.exp(-distances / 2).tolist(), strict=True))
        return Assessment(logits, lesion, [] if lesion.reason else links)


def describe_method(surveyor: Surveyor, features: list[str], scaling: Scaling) -> bytes:
    """The part METHOD, for the chosen features."""
    method = {
        "framing": asdict(surveyor.framing),
        "filter": surveyor.filter,
        "surroundings": surveyor.surroundings,
    }
    return json.dumps(method | {"features": features, "scaling": asdict(scaling)}).encode()


def outlines_of(lesion: Lesion) -> list[Outline]:
    return [Outline([(x, y) for x, y in points.tolist()]) for points in contours(lesion.mask)]
