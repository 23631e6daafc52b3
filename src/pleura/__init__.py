"""Pleura: disease classifiers for chest images that show where they looked.

import pleura

[result] = pleura.load().predict("film.dcm")
result["Effusion"].probability
"""

from importlib import import_module
from typing import TYPE_CHECKING

from pleura.errors import PleuraError

__version__ = "0.2.0"

# Each name is imported on first use, so that predicting never waits for what training needs.
_HOMES = {
    "audit": "jobs.audit",
    "evaluate": "jobs.evaluate",
    "features": "jobs.features",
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
# Not `train`: a star import must work without PyTorch.
__all__ = [
    "Box", "Finding", "Image", "Model", "PleuraError", "Result", "UnreadableError", "Volume",
    "audit", "evaluate", "features", "load", "preprocess", "read", "report",
]  # fmt: skip

if TYPE_CHECKING:
    from pleura.imaging.image import Image, UnreadableError, Volume
    from pleura.imaging.reader import read
    from pleura.inference.heatmaps import Box
    from pleura.inference.loading import load
    from pleura.inference.model import Model
    from pleura.inference.results import Finding, Result
    from pleura.jobs.audit import audit
    from pleura.jobs.evaluate import evaluate
    from pleura.jobs.features import features
    from pleura.jobs.predict import report
    from pleura.jobs.preprocess import preprocess
    from pleura.training.run import train as train
else:

    def __getattr__(name):
        if name not in _HOMES:
            raise AttributeError(f"module 'pleura' has no attribute {name!r}")
        try:
            return getattr(import_module(f"pleura.{_HOMES[name]}"), name)
        except ModuleNotFoundError as error:
            if name != "train":
                raise
            raise PleuraError(
                f'Training needs {error.name}. In a checkout of Pleura, run: pip install ".[train]"'
            ) from error

    def __dir__():
        return sorted({*globals(), *_HOMES})
