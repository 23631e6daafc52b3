"""Every command, the Python API and the HTTP API, each on a small and a large input. Linux only.

python benchmarks/wide.py [--films FOLDER] [--scale 0.1] [--only WORD]

Without a folder of films, they are variants of the sample film. Labels are drawn by chance. Each command is a
whole process with an empty cache; the server is running already.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from made_inputs import SYNTAXES, jpeg_films, labelled, large_dicom, masked
from serve import serving
from timing import Cost

SMALL, LARGE, DICOMS, SIDE = 50, 500, 10, 3000
IN_PYTHON = "import pleura, sys; assert all(r.status == 'ok' for r in pleura.load().predict(sys.argv[1]))"


def timed(*arguments: object) -> Cost:
    """From a small process in between: a child's peak memory starts at that of its parent."""
    script = "import sys, timing; print(*timing.timed(*sys.argv[1:]))"
    command = [sys.executable, "-c", script, *map(str, arguments)]
    return Cost(*map(float, subprocess.check_output(command, cwd=Path(__file__).parent).split()))


def commands(scratch: Path, films: list[Path], small: int, batches: dict[str, list[Path]]) -> Iterator[tuple]:
    """Each one's name, its input and its arguments."""
    out = ("--out", scratch / "out")
    yield "--help", ""
    yield "models", ""
    yield "demo", "one DICOM film", *out
    for name, files in batches.items():
        yield "predict", name, "--format", "jsonl", *files
    for some in (films[:1], films):
        yield "predict --out", f"{len(some):,} x 224-px JPEG", out[1], *some
    for some in (films[:small], films):
        name, table = f"{len(some):,} x 224-px JPEG", labelled(some, scratch / "labels.csv")
        yield "evaluate", name, "chest-xray", table, *out
        yield "audit", name, table, *out
    for some in (films[:1], films):
        yield "preprocess", f"{len(some):,} x 224-px JPEG", *some, *out
        yield "features", f"{len(some):,} masked regions", masked(some, scratch / "regions.csv")


def posted(batches: dict[str, list[Path]], scratch: Path) -> Iterator[tuple[str, Cost]]:
    """One film a request, from four clients. The memory is the server's peak so far."""
    with serving([file for files in batches.values() for file in files[:1]], scratch) as server:
        with closing(server.connect()) as connection:
            server.post(connection, 0)
        for (name, files), body in zip(batches.items(), server.bodies, strict=True):
            server.bodies, start, used = [body], time.perf_counter(), server.cpu_seconds()
            assert server.crowd(4, len(files)).keys() == {200}
            yield (
                name,
                Cost(time.perf_counter() - start, server.cpu_seconds() - used, server.peak_megabytes()),
            )


def main(scratch: Path, folder: Path | None, scale: float, only: str) -> None:
    small, large, dicoms = (max(round(count * scale), 2) for count in (SMALL, LARGE, DICOMS))
    films, side = jpeg_films(scratch / "films", large, folder), round(SIDE * min(scale, 1) ** 0.5)
    batches = {f"{len(some):,} x 224-px JPEG": some for some in (films[:1], films)}
    for kind in SYNTAXES:
        file = large_dicom(scratch / f"{kind}.dcm", side, kind)
        batches |= {f"{count} x {side:,}-px DICOM, {kind}": [file] * count for count in (1, dicoms)}

    def row(name: str, what: str, cost: Cost) -> None:
        figures = f"{cost.seconds:.2f} | {cost.cpu_seconds:.2f} | {cost.megabytes:,.0f}"
        print(f"| {name} | {what} | {figures} |", flush=True)

    print("| what | input | seconds | CPU seconds | peak memory, MB |\n|---|---|---|---|---|")
    os.environ["PLEURA_CACHE"] = str(scratch / "cache")
    for name, what, *arguments in commands(scratch, films, small, batches):
        if only in name:
            row(f"`pleura {name}`", what, timed("-m", "pleura", *name.split(), *arguments))
            for made in ("out", "cache"):
                shutil.rmtree(scratch / made, ignore_errors=True)
    if only in "Python":
        for path, count in ((films[0], 1), (films[0].parent, large)):
            row("Python: `load().predict`", f"{count:,} x 224-px JPEG", timed("-c", IN_PYTHON, path))
    if only in "HTTP":
        for what, cost in posted(batches, scratch):
            row("HTTP: `/api/predict`", what, cost)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--films", type=Path, help="A folder of chest films to make the JPEGs from.")
    parser.add_argument("--scale", type=float, default=1, help=f"Times the usual {LARGE} films.")
    parser.add_argument("--only", default="", help="A command's name, Python or HTTP.")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), options.films, options.scale, options.only)
