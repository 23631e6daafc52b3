"""One file's preprocessed pixels, with a stamp that tells when they are out of date."""

import hashlib
import os
import time
from typing import NamedTuple

from pleura.imaging.image import UnreadableError
from pleura.imaging.reader import read_image
from pleura.preprocessing.chain import Preprocessing

READINGS = 3  # of a file that changes meanwhile


class Decoded(NamedTuple):
    path: str
    record: str
    """Stamp, key, digest, modality, width, height and aspect, with tabs between; or why it is unreadable."""
    planes: bytes = b""


def decoded(path: str, preprocessing: Preprocessing) -> Decoded:
    """Of a file that stayed the same while it was read."""
    for _ in range(READINGS):
        before = stamp(path, settled=True)
        try:
            canvas = preprocessing(read_image(path))
        except UnreadableError as error:
            result = Decoded(path, str(error))
        else:
            pixels = canvas.pixels.tobytes()
            planes = pixels + (preprocessing.enhance(canvas).tobytes() if preprocessing.enhances else b"")
            digest = digest_of(pixels)
            key = digest_of(planes) if preprocessing.enhances else digest
            facts = before, key, digest, canvas.modality or "", canvas.width, canvas.height, canvas.aspect
            result = Decoded(path, "\t".join(map(str, facts)), planes)
        if stamp(path) == before:
            return result
    return Decoded(path, f"{path}: the file keeps changing")


def stamp(path: str, *, settled: bool = False) -> str:
    """Changes whenever the file does, or the path comes to mean another.

    A second change within one tick of the disk's clock would not show, so `settled` waits out that tick.
    """
    try:
        status = os.stat(path)  # noqa: PTH116 - pathlib takes several times as long
    except (OSError, ValueError):
        return ""
    if settled:
        tick = 0.02 if status.st_ctime_ns % 10**9 else 2
        if 0 <= (age := time.time() - status.st_ctime) < tick:
            time.sleep(tick - age)
    return f"{status.st_ino} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def digest_of(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:24]
