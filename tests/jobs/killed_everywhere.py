"""Run in a folder with `in`: kills a job before each change to its folder in turn, and goes on from there.

Prints the number of kills. The model is made up, so that this process can fork.
"""

import os
import signal
import sys
from itertools import count
from pathlib import Path
from types import SimpleNamespace

import cv2
from jobs.small_jobs import contents
from reports.made_results import CARD, ball_scan, film_result, nodule_result

import pleura
from pleura.jobs.shards import WORK


class Made(pleura.Model):
    def __init__(self):
        self.file, self.precision = SimpleNamespace(name="films", checksum="", card=CARD), "f32"

    def examine(self, source, boxes, force):
        if source.name == "0.png":
            return nodule_result(source), ball_scan()
        return film_result(source), pleura.read(source)


def kill_at(moment):
    changes = count()

    def hook(event, arguments):
        changing = event in ("os.rename", "os.remove", "os.rmdir", "os.mkdir")
        writing = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
        if (changing or writing) and next(changes) == moment:
            os.kill(os.getpid(), signal.SIGKILL)

    sys.addaudithook(hook)


cv2.setNumThreads(0)
inputs = [Path("in/0.png"), Path("in/1.png")]
pleura.report(Made(), inputs, out="unbroken")
expected = contents("unbroken")
assert "nodules.csv" in expected
for moment in count():
    out = Path(f"out-{moment}")
    if not (child := os.fork()):
        kill_at(moment)
        pleura.report(Made(), inputs, out=out)
        os._exit(0)
    if not (status := os.waitpid(child, 0)[1]):
        break
    assert os.WTERMSIG(status) == signal.SIGKILL
    visible = contents(out, hidden=False)
    assert visible.items() <= expected.items(), moment
    if "report.html" in visible:
        assert visible == contents("unbroken", hidden=False), moment
    else:
        pleura.report(Made(), inputs, out=out)
        assert contents(out) == expected, moment
        assert not (out / WORK).exists()
print(moment)
