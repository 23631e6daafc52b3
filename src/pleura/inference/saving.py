"""What the jobs that make one model from another share."""

import os
from pathlib import Path

UNCALIBRATED = (
    "Its probabilities and thresholds are not calibrated, and no class has been shown to beat chance. "
    "`pleura calibrate` fits and checks them on your data."
)
"""An imported model's limit, until it is calibrated."""


def new_file(path: str | os.PathLike[str]) -> Path:
    """A place for a job's one file, in a folder that exists, unless something is there."""
    if os.path.lexists(path):
        raise FileExistsError(f"{path} exists already; choose another file")
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    return Path(path)
