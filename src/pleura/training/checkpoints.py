"""What the training loop keeps after each epoch, so that a run can go on from there."""

import json
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple, Self

import safetensors.torch
import torch

from pleura.errors import PleuraError
from pleura.storage import replacing

State = dict[str, torch.Tensor]

_FILES: ContextVar[Iterator[Path] | None] = ContextVar("checkpoints", default=None)


@contextmanager
def checkpoints_in(folder: Path) -> Iterator[None]:
    """Each training loop that runs in this block is a stage, with a file of its own there."""
    token = _FILES.set(folder / f"stage-{number}.safetensors" for number in count(1))
    try:
        yield
    finally:
        _FILES.reset(token)


def next_checkpoint() -> Path | None:
    files = _FILES.get()
    return next(files) if files else None


class Checkpoint(NamedTuple):
    """It holds no random state: the loop seeds each step by its number."""

    history: list[Any]
    states: dict[str, State]

    def save(self, path: Path) -> None:
        tensors = {
            f"{part}/{name}": tensor.to("cpu", copy=True).contiguous()
            for part, state in self.states.items()
            for name, tensor in state.items()
        }
        tensors["history"] = torch.frombuffer(bytearray(json.dumps(self.history), "ascii"), dtype=torch.uint8)
        with replacing(path, durable=True) as partial:
            partial.write_bytes(safetensors.torch.save(tensors))

    @classmethod
    def parse(cls, content: bytes, path: Path | None) -> Self:
        try:
            tensors = safetensors.torch.load(content)
            history = json.loads(tensors.pop("history").numpy().tobytes())
        except (safetensors.SafetensorError, KeyError, ValueError) as error:
            raise PleuraError(
                f"The checkpoint {path or ''} is damaged ({error}). Delete it to train that stage again."
            ) from error
        states: dict[str, State] = defaultdict(dict)
        for key, tensor in tensors.items():
            part, name = key.split("/", 1)
            states[part][name] = tensor
        return cls(history, states)


def optimizer_state(optimizer: torch.optim.Optimizer) -> State:
    by_parameter = optimizer.state_dict()["state"]
    return {f"{index}/{name}": tensor for index, own in by_parameter.items() for name, tensor in own.items()}


def load_optimizer_state(optimizer: torch.optim.Optimizer, state: State) -> None:
    parameters = [parameter for group in optimizer.param_groups for parameter in group["params"]]
    by_parameter: dict[int, State] = defaultdict(dict)
    for key, tensor in state.items():
        index, name = key.split("/")
        # Fused optimizers walk through memory, so a moment must be laid out like its parameter.
        laid_out = torch.empty_like(parameters[int(index)]).copy_(tensor) if tensor.ndim else tensor.clone()
        by_parameter[int(index)][name] = laid_out
    optimizer.load_state_dict(optimizer.state_dict() | {"state": by_parameter})
