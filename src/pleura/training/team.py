"""The processes that train one network together, under torchrun or SLURM."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, redirect_stderr
from contextvars import ContextVar
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import distributed

from pleura.errors import PleuraError
from pleura.progress import say

LONGEST_STEP = timedelta(minutes=30)  # compiling included
LONGEST_WAIT = timedelta(days=2)  # for the first process, while it decodes the data


class Launch(NamedTuple):
    """What a launcher tells each process."""

    rank: int = 0
    size: int = 1
    local_rank: int = 0
    address: str = "env://"


def launch_of(environment: Mapping[str, str]) -> Launch:
    if "RANK" in environment and "WORLD_SIZE" in environment:  # torchrun, which may itself run under SLURM
        rank, size = int(environment["RANK"]), int(environment["WORLD_SIZE"])
        return Launch(rank, size, int(environment.get("LOCAL_RANK", 0)))
    if "SLURM_STEP_NUM_TASKS" not in environment:  # only srun sets it; a batch script is one process
        return Launch()
    rank, size, local_rank, job, step = (
        int(environment[f"SLURM_{name}"])
        for name in ("PROCID", "STEP_NUM_TASKS", "LOCALID", "JOB_ID", "STEP_ID")
    )
    first_node = re.sub(r"\[(\d+).*?]", r"\1", environment["SLURM_STEP_NODELIST"]).split(",")[0]
    host = environment.get("MASTER_ADDR", first_node)
    port = environment.get("MASTER_PORT", 20_000 + (job * 31 + step) % 10_000)
    return Launch(rank, size, local_rank, f"tcp://{host}:{port}")


@dataclass(frozen=True)
class Team:
    """By default, one process alone. All of a team must make the same calls in the same order."""

    rank: int = 0
    size: int = 1
    messages: Any = None
    """The process group that carries bytes, and waits long for them."""

    @property
    def leads(self) -> bool:
        return self.rank == 0

    def share_of(self, count: int) -> range:
        """This process's run of so many items."""
        return range(count * self.rank // self.size, count * (self.rank + 1) // self.size)

    def add_up(self, tensor: torch.Tensor) -> torch.Tensor:
        """In place, over all processes."""
        if self.size > 1:
            with _in_touch():
                distributed.all_reduce(tensor)
        return tensor

    def copy_first(self, tensors: Iterable[torch.Tensor]) -> None:
        """Give these tensors the values that they have in the first process."""
        for tensor in tensors if self.size > 1 else ():
            dense = tensor.contiguous()
            with _in_touch():
                distributed.broadcast(dense, 0)
            tensor.copy_(dense)

    def from_first(self, content: bytes = b"") -> bytes:
        """What the first process gives here."""
        if self.size == 1:
            return content
        length = torch.tensor(len(content))
        with _in_touch():
            distributed.broadcast(length, 0, self.messages)
            buffer = bytearray(content if self.leads else int(length))
            if buffer:
                distributed.broadcast(torch.frombuffer(buffer, dtype=torch.uint8), 0, self.messages)
        return bytes(buffer)

    @contextmanager
    def at_work(self) -> Iterator[None]:
        """Trainers that are made in this block share their batches with the other processes."""
        token = AT_WORK.set(self)
        try:
            yield
        finally:
            AT_WORK.reset(token)


ALONE = Team()
AT_WORK = ContextVar("team", default=ALONE)


@contextmanager
def joined(launch: Launch, device: torch.device) -> Iterator[Team]:
    """Meet the other processes. Only the first shows its progress; each shows its errors."""
    if launch.size == 1:
        yield ALONE
        return
    if launch.rank == 0:
        say(f"Meeting {launch.size} processes")
    backend = "nccl" if device.type == "cuda" else "gloo"
    try:
        distributed.init_process_group(backend, launch.address, LONGEST_STEP, launch.size, launch.rank)
        team = Team(launch.rank, launch.size, distributed.new_group(timeout=LONGEST_WAIT, backend="gloo"))
    except (RuntimeError, ValueError) as error:
        raise PleuraError(
            f"Process {launch.rank} of {launch.size} cannot meet the others: {error}"
        ) from error
    if team.leads:
        yield team
    else:
        with Path(os.devnull).open("w") as nowhere, redirect_stderr(nowhere):
            yield team
    # Not after an error: NCCL would wait for the others, and they learn of it when this process ends.
    distributed.destroy_process_group()


@contextmanager
def _in_touch() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        raise ConnectionError(
            f"Another process of this run has stopped or cannot be reached: {str(error).splitlines()[0]}"
        ) from error
