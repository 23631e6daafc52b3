"""Whether two runs saw the same data."""

import hashlib
import json

import numpy as np

from pleura.classes import class_key
from pleura.datasets.cache import Films


def data_fingerprint(films: Films) -> str:
    """Of each image's preprocessed pixels, labels and patient, whatever the paths and the order of rows.

    The pixels are those that the network gets, so another preprocessing gives another fingerprint.
    """
    manifest = films.manifest
    keys = [class_key(name) for name in manifest.classes]
    marks = np.nan_to_num(manifest.labels[:, np.argsort(keys)], nan=-1).astype(np.int8)
    rows = zip(films.digests, manifest.patients, (row.tobytes().hex() for row in marks), strict=True)
    return hashlib.sha256(json.dumps([sorted(keys), sorted(rows)]).encode()).hexdigest()[:16]
