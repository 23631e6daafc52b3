"""From a name or a path to a model of the right kind."""

import os
import threading
from dataclasses import replace
from functools import cache
from importlib import import_module

from pleura.errors import PleuraError
from pleura.imaging.image import Image
from pleura.inference.model import Boxes, Model
from pleura.inference.model_file import DEFAULT_MODEL, VOLUME_MODEL, Kind, ModelFile
from pleura.inference.results import Result

# Each is imported on first use: some kinds need libraries that are slow to load.
_KINDS: dict[Kind, tuple[str, str]] = {
    "network": ("model", "Model"),
    "graph": ("graph_model", "GraphModel"),
    "lesion": ("lesion_model", "LesionModel"),
    "nodules": ("nodule_model", "NoduleModel"),
}


def load(model: str | os.PathLike[str] | None = None, *, full_precision: bool = False) -> Model:
    """A bundled model by name, a model file, or the run folder that holds one.

    By default it is `chest-xray`, which passes CT volumes on to `ct-nodule`.
    """
    if model is not None:
        return ready(ModelFile.open(model), full_precision=full_precision)
    return _ByModality(ModelFile.open(DEFAULT_MODEL), full_precision=full_precision)


def ready(file: ModelFile, *, full_precision: bool = False) -> Model:
    module, name = _KINDS[file.kind]
    kind: type[Model] = getattr(import_module(f"pleura.inference.{module}"), name)
    try:
        return kind(file, full_precision=full_precision)
    except PleuraError:
        raise
    except (KeyError, TypeError, ValueError) as error:  # from one of its parts
        raise PleuraError(f"{file.path or file.name} is damaged: {error!r}") from error


class _ByModality(Model):
    def __init__(self, file: ModelFile, *, full_precision: bool) -> None:
        super().__init__(file, full_precision=full_precision)
        self._load_for_volumes = cache(lambda: load(VOLUME_MODEL, full_precision=full_precision))
        self._loading = threading.Lock()

    def examine_image(self, path: str, image: Image, boxes: Boxes | None, force: bool) -> Result:
        result = super().examine_image(path, image, boxes, force)
        if result.status == "refused" and image.modality == "ct":
            return replace(
                result, reason=f"{result.reason} To search a CT scan, give the folder of its series."
            )
        return result

    def for_volumes(self) -> Model:
        with self._loading:
            return self._load_for_volumes()
