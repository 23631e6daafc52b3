"""Small data sets for the tests of loading, which decodes nothing: images are one-byte stand-ins."""

import math
from pathlib import Path


def touch(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(b"0")


def write(file, *lines, images=""):
    """A table, and the images named by a string of words beside it."""
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text("\n".join(lines) + "\n", encoding="utf-8", newline="")
    touch(file.parent, *images.split())
    return file


def labels(manifest):
    """Each row as a string such as `10?`, where `?` is masked."""
    return ["".join("?" if math.isnan(value) else f"{value:.0f}" for value in row) for row in manifest.labels]


def files(manifest, root):
    return [Path(path).relative_to(root).as_posix() for path in manifest.paths]
