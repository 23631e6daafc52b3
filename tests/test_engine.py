import subprocess
import sys

FIRST_CALLS_TOGETHER = """
import sys, threading, numpy as np
from pleura.engine import Engine
from pleura.inference.model_file import ModelFile

engine, start, shapes = Engine(ModelFile.open("chest-xray").guard), threading.Barrier(8), []
sys.setswitchinterval(1)  # a thread that gives up the interpreter lock waits long to get it back

def call():
    images = np.zeros((8, 1, 48, 48), np.uint8)
    start.wait()
    shapes.append(engine(images)[0].shape)

threads = [threading.Thread(target=call) for _ in range(8)]
[thread.start() for thread in threads], [thread.join() for thread in threads]
assert shapes == [(8, 9)] * 8
"""


def test_threads_that_make_the_first_calls_together_do_not_deadlock():
    for _ in range(12):  # it is a race, lost about one time in four
        assert subprocess.run([sys.executable, "-c", FIRST_CALLS_TOGETHER], timeout=60).returncode == 0
