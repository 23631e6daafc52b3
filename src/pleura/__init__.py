"""Pleura: disease classifiers for chest images that show where they looked.

import pleura

[result] = pleura.load().predict("film.dcm")
result["Effusion"].probability
"""

from importlib import import_module
from typing import TYPE_CHECKING

from pleura.errors import PleuraError

__version__ = "0.3.0"

# Each name is imported on first use, so that predicting never waits for what training needs.
_HOMES = {
    "audit": "jobs.audit",
    "calibrate": "jobs.calibrate",
    "calibrate_boxes": "jobs.boxes",
    "evaluate": "jobs.evaluate",
    "export": "jobs.export",
    "features": "jobs.features",
    "import_model": "training.importing",
    "load": "inference.loading",
    "preprocess": "jobs.preprocess",
    "read": "imaging.reader",
    "report": "jobs.predict",
    "train": "training.run",
    "Box": "inference.heatmaps",
    "Finding": "inference.results",
    "Image": "imaging.image",
    "Model": "inference.model",
    "Result": "inference.results",
    "UnreadableError": "imaging.image",
    "Volume": "imaging.image",
}
# The jobs that need an extra: their name in a message, and the extra. A star import leaves them out.
_EXTRAS = {
    "export": ("Exporting", "export"),
    "import_model": ("Importing", "train"),
    "train": ("Training", "train"),
}
__all__ = [
    "Box", "Finding", "Image", "Model", "PleuraError", "Result", "UnreadableError", "Volume",
    "audit", "calibrate", "calibrate_boxes", "evaluate", "features", "load", "preprocess", "read",
    "report", "study",
]  # fmt: skip

if TYPE_CHECKING:
    from pleura import studies as study
    from pleura.imaging.image import Image, UnreadableError, Volume
    from pleura.imaging.reader import read
    from pleura.inference.heatmaps import Box
    from pleura.inference.loading import load
    from pleura.inference.model import Model
    from pleura.inference.results import Finding, Result
    from pleura.jobs.audit import audit
    from pleura.jobs.boxes import calibrate_boxes
    from pleura.jobs.calibrate import calibrate
    from pleura.jobs.evaluate import evaluate
    from pleura.jobs.export import export as export
    from pleura.jobs.features import features
    from pleura.jobs.predict import report
    from pleura.jobs.preprocess import preprocess
    from pleura.training.importing import import_model as import_model
    from pleura.training.run import train as train
else:

    def __getattr__(name):
        if name == "study":
            return import_module("pleura.studies")
        if name not in _HOMES:
            raise AttributeError(f"module 'pleura' has no attribute {name!r}")
        try:
            return getattr(import_module(f"pleura.{_HOMES[name]}"), name)
        except ModuleNotFoundError as error:
            if name not in _EXTRAS:
                raise
            job, extra = _EXTRAS[name]
            raise PleuraError(
                f'{job} needs {error.name}. In a checkout of Pleura, run: pip install ".[{extra}]"'
            ) from error

    def __dir__():
        return sorted({*globals(), *_HOMES, "study"})
