"""Whale optimisation (WOA), bacterial foraging (BFO) and the two fused (WBFO), to minimise in a box.

A whole population moves at once, and the function is asked for all its points in one call.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pleura.errors import PleuraError

Array = NDArray[Any]
Function = Callable[[Array], Array]

METHODS = ("wbfo", "woa", "bfo")
CHEMOTAXES = 10  # between reproductions
SWIMS = 4  # at most, after a move that helped
REPRODUCTIONS = 2  # between dispersals
DISPERSAL = 0.25  # a bacterium's chance, or in WBFO the weakest one's
RUN_LENGTH = 0.2  # a tumble's first length, as a share of the box's diagonal


@dataclass(frozen=True)
class Minimum:
    point: Array
    convergence: Array
    """The lowest value so far, after each evaluation."""


def minimise(
    function: Function,
    low: ArrayLike,
    high: ArrayLike,
    method: str,
    *,
    evaluations: int,
    seed: int,
    population: int = 30,
) -> Minimum:
    """`function` maps (points, dimensions) to a value a point, and is given `evaluations` points in all."""
    if method not in METHODS:
        raise PleuraError(f"There is no optimiser {method!r}. There are: {', '.join(METHODS)}")
    if evaluations < 1 or population < 2:
        raise PleuraError("An optimiser needs at least one evaluation, and a population of at least two.")
    swarm = _Swarm(function, np.asarray(low, float), np.asarray(high, float), evaluations, population, seed)
    while swarm.left:
        if method == "woa":
            swarm.attempt(swarm.everyone, _whale_moves(swarm))
        else:
            _forage(swarm, fused=method == "wbfo")
    return Minimum(swarm.best, np.minimum.accumulate(np.concatenate(swarm.history)))


class _Swarm:
    def __init__(self, function: Function, low: Array, high: Array, budget: int, size: int, seed: int):
        self.function, self.low, self.high = function, low, high
        self.budget = self.left = budget
        self.random = np.random.default_rng(seed)
        self.history: list[Array] = []
        self.everyone = np.arange(size)
        self.points, self.values = np.zeros((size, len(low))), np.full(size, np.inf)
        self.best, self.lowest = low, np.inf
        self.scatter(self.everyone)

    def scatter(self, members: Array) -> None:
        self.values[members] = np.inf
        self.attempt(members, self.random.uniform(self.low, self.high, (len(members), len(self.low))))

    def attempt(self, members: Array, targets: Array) -> Array:
        """Move the members whose target is no worse, while the budget lasts. Returns those that gained."""
        if not len(members := members[: self.left]):
            return members
        targets = np.minimum(np.maximum(targets[: self.left], self.low), self.high)
        values = np.fmin(self.function(targets), np.inf)  # NaN is the worst
        self.left -= len(members)
        self.history.append(values)
        before = self.values[members]
        taken = values <= before
        self.points[members[taken]], self.values[members[taken]] = targets[taken], values[taken]
        if values[first := values.argmin()] <= self.lowest:
            self.best, self.lowest = targets[first], values[first]
        return np.asarray(members[values < before])


def _whale_moves(swarm: _Swarm) -> Array:
    """Half spiral to the best point. The rest circle it or, where their reach is long, another whale."""
    points, size = swarm.points, len(swarm.points)
    reach, pull = swarm.random.random((2, *points.shape))
    choice, turn, other = swarm.random.random((3, size, 1))
    reach, turn = 2 * swarm.left / swarm.budget * (2 * reach - 1), 2 * turn - 1
    prey = np.where(np.abs(reach) < 1, swarm.best, points[(other[:, 0] * size).astype(int)])
    circling = prey - reach * np.abs(2 * pull * prey - points)
    spiralling = swarm.best + np.abs(swarm.best - points) * (np.exp(turn) * np.cos(2 * np.pi * turn))
    return np.asarray(np.where(choice < 0.5, circling, spiralling))


def _tumbles(swarm: _Swarm) -> Array:
    """A run in a random direction, which shortens as the budget is spent."""
    heading = swarm.random.uniform(-1, 1, swarm.points.shape)
    heading *= np.sqrt(len(swarm.low)) / np.linalg.norm(heading, axis=1, keepdims=True)
    length = RUN_LENGTH * (swarm.left / swarm.budget) ** 2
    return np.asarray(swarm.points + length * heading * (swarm.high - swarm.low))


def _forage(swarm: _Swarm, *, fused: bool) -> None:
    """Generations of chemotaxis and reproduction, then one dispersal."""
    size = len(swarm.points)
    for _ in range(REPRODUCTIONS):
        cost = np.zeros(size)
        for _ in range(CHEMOTAXES):
            steps = (_whale_moves(swarm) if fused else _tumbles(swarm)) - swarm.points
            swimming = swarm.everyone
            for _ in range(1 + SWIMS):
                swimming = swarm.attempt(swimming, swarm.points[swimming] + steps[swimming])
                if not len(swimming):
                    break
            cost += swarm.values
        parents = np.resize(np.argsort(cost, kind="stable")[: (size + 1) // 2], size)
        swarm.points, swarm.values, cost = swarm.points[parents], swarm.values[parents], cost[parents]
    chance = np.full(size, DISPERSAL)
    if fused and np.isfinite(cost).all() and np.ptp(cost):  # the paper's equation 17: the fittest stays
        chance *= (cost - cost.min()) / np.ptp(cost)
    swarm.scatter(np.flatnonzero(swarm.random.random(size) < chance))
