"""`pleura train` in processes of its own, to kill, starve and join them. They fork from one import."""

import multiprocessing
import os
import resource
import signal
import socket
import sys
from pathlib import Path

import phantoms
import safetensors.torch
import torch

from pleura.cli import main
from pleura.training import guard, hardware, loop, neural

FORKS = multiprocessing.get_context("forkserver")
FORKS.set_forkserver_preload(["pleura.training.run", "pleura.training.neural", "onnxscript", "torch._dynamo"])


def settings(**changes):
    return phantoms.tiny_settings(**{"size": 32, "epochs": 3, "validation": 0.2, "device": "cpu", **changes})


class Training:
    """`tweaks` are functions of this module, each with its arguments, to call in the process first."""

    def __init__(self, log, data, out, *flags, tweaks=(), environment=None, **changes):
        arguments = ["train", data, "--out", out, "--recipe=znet", *flags]
        arguments += [f"--set={key}={value}" for key, value in settings(**changes).items()]
        self.log, environment = log, {"PLEURA_CACHE": os.environ["PLEURA_CACHE"], **(environment or {})}
        self.process = FORKS.Process(target=_run, args=(arguments, log, tweaks, environment), daemon=True)
        self.process.start()

    def wait(self):
        """The exit status, and all that it printed."""
        self.process.join(300)
        self.process.kill()
        return self.process.exitcode, self.log.read_text(encoding="utf-8")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return str(server.getsockname()[1])


def _run(arguments, log, tweaks, environment):
    os.environ.update(environment)
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background jobs ignore it
    sys.stdout = sys.stderr = log.open("w", encoding="utf-8", buffering=1)
    torch.set_num_threads(1)
    phantoms.tiny_trunk()
    guard.MOST_STEPS = 10
    for tweak, *values in tweaks:
        tweak(*values)
    sys.argv = ["pleura", *map(str, arguments)]
    main()


def _before(owner, name, action):
    original = getattr(owner, name)

    def both(*arguments, **keywords):
        action(*arguments)
        return original(*arguments, **keywords)

    setattr(owner, name, both)


def signal_in_epoch(epoch, number):
    _before(loop, "learning_rate", lambda _, done: done > epoch - 0.6 and os.kill(os.getpid(), number))


def kill_before_naming(name, times=1):
    """Just before a file gets this name for the so-manieth time."""
    left = iter(range(times - 1, -1, -1))
    _before(
        Path,
        "replace",
        lambda _, to: str(to).endswith(name) and not next(left) and os.kill(os.getpid(), signal.SIGKILL),
    )


def fill_disk_in_epoch(epoch):
    limit = resource.RLIMIT_FSIZE, (20_000, 20_000)
    _before(loop, "learning_rate", lambda _, done: done > epoch - 1 and resource.setrlimit(*limit))


def keep_weights_and_stop(path):
    """With frozen batch norm, in float32. It also prints each validation image that this process scores."""
    torch.nn.BatchNorm2d.train = lambda self, mode=True: torch.nn.Module.train(self, False)
    hardware.computes_bfloat16 = lambda _: False
    _before(
        neural.FilmExamples, "batches", lambda _, draws, __: print(*(f"<{r}>" for d in draws for r in d.rows))
    )

    def ship(network, *_):
        safetensors.torch.save_file(
            {key: one.contiguous() for key, one in network.state_dict().items()}, path
        )
        sys.exit(0)

    neural.ship = ship
