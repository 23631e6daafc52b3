"""Films, a small model, and `pleura predict` as a process that can be caught in the middle."""

import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import phantoms

MODEL = Path(__file__).parents[1] / "inference" / "format-1.pleura"
WATCHED = """
import os, signal, sys, threading
from pleura.cli import main
from pleura.inference.model import Model

signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it

def examine(model, source, *options, original=Model.examine):
    if os.path.basename(source) == os.environ.get("STUCK_AT"):
        threading.Event().wait()
    with open("examined", "a") as log:
        print(os.path.basename(source), file=log)
    return original(model, source, *options)

Model.examine = examine
exec(os.environ.get("FIRST", ""))
main()
"""


def write_films(folder, count):
    folder.mkdir()
    for number in range(count):
        film, _ = phantoms.chest(np.random.default_rng(number), [["Spot"], ["Hole"], []][number % 3])
        cv2.imwrite(str(folder / f"{number}.png"), film)
    return folder


def started(*options, environment):
    """It notes each input that it scores in the file `examined`, and never ends the one in STUCK_AT."""
    command = [sys.executable, "-c", WATCHED, "predict", "in", "--model", MODEL, *options]
    return subprocess.Popen(
        command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    )


def contents(folder, hidden=True):
    paths = {path.relative_to(folder).as_posix(): path for path in Path(folder).rglob("*") if path.is_file()}
    return {name: path.read_bytes() for name, path in paths.items() if hidden or "/." not in f"/{name}"}
