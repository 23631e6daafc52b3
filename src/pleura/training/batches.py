"""One process's share of the batches, in training and in validation."""

from collections.abc import Iterator
from itertools import islice

import numpy as np
import torch
from torch import nn

from pleura.inference.decisions import Floats
from pleura.training.examples import Batch, Draw, Examples
from pleura.training.hardware import mixed_precision, seed_from, send
from pleura.training.team import ALONE, Team

TILE = 64  # images that are augmented together


def own_batches(
    examples: Examples, draws: list[Draw], own: range, keys: tuple[int, ...], device: torch.device
) -> Iterator[Batch]:
    """The rows `own` of each batch.

    A batch is prepared in tiles, each with a seed of its own. So an image is augmented alike however the
    batch is shared out, and no process prepares much more than its share.
    """
    tiles = range(own.start // TILE, (own.stop - 1) // TILE + 1)
    start = own.start - tiles.start * TILE
    fetched = examples.fetch(
        (tile for draw in draws for tile in draw.split(TILE)[tiles.start : tiles.stop]), device
    )
    for step in range(len(draws)):
        prepared = []
        for tile, (draw, inputs) in zip(tiles, islice(fetched, len(tiles)), strict=True):
            seed_from((*keys, step, tile), device)
            prepared.append(examples.batch(inputs, draw))
        seed_from((*keys, step, own.start, own.stop), device)  # for dropout, which must differ between shares
        whole = prepared[0] if len(tiles) == 1 else map(torch.cat, zip(*prepared, strict=True))
        yield tuple(tensor[start : start + len(own)] for tensor in whole)


@torch.no_grad()
def logits_of(
    network: nn.Module, examples: Examples, batch_size: int, device: torch.device, team: Team = ALONE
) -> Floats:
    """Of all examples. Each is scored once, by one of the team."""
    logits = torch.zeros(examples.labels.shape, device=device)
    own = np.array(team.share_of(len(examples)), np.intp)
    draws = Draw.once(own).split(batch_size) if len(own) else []
    for draw, inputs in zip(draws, examples.batches(draws, device), strict=True):
        with mixed_precision(device):
            logits[send(draw.rows, device)] = network.logits(inputs).float()  # type: ignore[operator]
    return team.add_up(logits).cpu().double().numpy()
