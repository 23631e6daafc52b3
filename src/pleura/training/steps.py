"""The short training loop of small networks whose data fits in memory."""

from collections.abc import Callable

import torch

from pleura.errors import PleuraError
from pleura.progress import track

STEPS_A_CHECK = 16


class DivergedError(PleuraError):
    def __init__(self, advice: str = "Try a lower --set lr=...") -> None:
        super().__init__(f"The loss is no longer a number, so no model was written. {advice}")


def train_steps(
    network: torch.nn.Module,
    loss: Callable[[int], torch.Tensor],
    steps: int,
    description: str,
    *,
    lr: float,
    weight_decay: float = 0.05,
    warm_up: float = 0.15,
) -> None:
    """AdamW on one cycle. `loss` draws the batch of a step and scores it. Leaves the network in eval mode."""
    optimizer = torch.optim.AdamW(network.parameters(), weight_decay=weight_decay, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, lr, total_steps=steps, pct_start=warm_up)
    network.train()
    for step in track(range(steps), description, steps):
        optimizer.zero_grad()
        value = loss(step)
        if (steps - 1 - step) % STEPS_A_CHECK == 0 and not value.isfinite():  # the last step is among them
            raise DivergedError(f"The stage was: {description}, at a rate of {lr:g}.")
        value.backward()
        optimizer.step()
        schedule.step()
    network.eval()
