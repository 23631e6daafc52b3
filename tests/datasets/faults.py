"""Real faults for the tests: a disk that takes no more, and a process that dies."""

import os
import resource
import signal
import subprocess
import sys
from contextlib import contextmanager


@contextmanager
def full_disk(most_bytes):
    """The system refuses to let any file of this process grow past this size."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (most_bytes, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def start(code, *arguments):
    """Another Python, whose input and output are pipes."""
    command = [sys.executable, "-c", code, *map(str, arguments)]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=os.environ)


def killed(code, *arguments):
    """Run code that calls `die()` at some point, which is kill -9."""
    with start(f"import os\ndie = lambda *_: os.kill(os.getpid(), 9)\n{code}", *arguments) as process:
        assert process.wait(120) == -signal.SIGKILL
