"""Deep-chest's four heads."""

import torch
from torch import nn

from pleura.networks.occlusion import Convolved, Flattened, OcclusionHead, RowByRow, Shape

FILTERS = 128
GRU_UNITS = 256


def convolutional_head(shape: Shape, classes: int, dropout: float) -> OcclusionHead:
    pool = min(3, shape[1])
    rest = nn.Sequential(
        *(nn.ReLU(), nn.Conv2d(FILTERS, FILTERS, 5, padding=2), nn.ReLU(), nn.BatchNorm2d(FILTERS)),
        *(nn.MaxPool2d(pool), nn.Dropout(dropout), nn.Flatten()),
        nn.Linear(FILTERS * (shape[1] // pool) * (shape[2] // pool), 512),
        *_classifying(512, classes, dropout),
    )
    return OcclusionHead(shape, Convolved(shape, FILTERS, 5), rest)


def dense_head(shape: Shape, classes: int, dropout: float) -> OcclusionHead:
    return OcclusionHead(shape, Flattened(shape, 128), nn.Sequential(*_classifying(128, classes, dropout)))


def gru_head(shape: Shape, classes: int, dropout: float) -> OcclusionHead:
    rest = nn.Sequential(Recurrence(1), nn.Linear(GRU_UNITS, 128), *_classifying(128, classes, dropout))
    return OcclusionHead(shape, RowByRow(shape, 3 * GRU_UNITS), rest)


def bigru_head(shape: Shape, classes: int, dropout: float) -> OcclusionHead:
    rest = nn.Sequential(Recurrence(2), nn.Dropout(dropout), nn.Linear(2 * GRU_UNITS, classes))
    return OcclusionHead(shape, RowByRow(shape, 2 * 3 * GRU_UNITS), rest)


class Recurrence(nn.Module):
    """A GRU's last state in each direction. Its input weights are the layer before, to be occluded."""

    def __init__(self, directions: int) -> None:
        super().__init__()
        self.recurrent = nn.ModuleList(nn.Linear(GRU_UNITS, 3 * GRU_UNITS) for _ in range(directions))

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        states = []
        for backwards, own in enumerate(inputs.chunk(len(self.recurrent), 2)):
            state = own.new_zeros(len(own), GRU_UNITS)
            for step in own.unbind(1)[:: -1 if backwards else 1]:
                gates, candidate = step.split(2 * GRU_UNITS, 1)
                own_gates, own_candidate = self.recurrent[backwards](state).split(2 * GRU_UNITS, 1)
                reset, keep = (gates + own_gates).sigmoid().chunk(2, 1)
                state = keep * state + (1 - keep) * (candidate + reset * own_candidate).tanh()
            states.append(state)
        return torch.cat(states, 1)


def _classifying(units: int, classes: int, dropout: float) -> list[nn.Module]:
    """What follows the last hidden dense layer."""
    return [nn.ReLU(), nn.Dropout(dropout), nn.Linear(units, classes)]
