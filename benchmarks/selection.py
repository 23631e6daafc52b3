"""Feature selection against mealpy's WOA, in CPU time on one core.

    python benchmarks/selection.py TABLE

TABLE has images with masks, labels and patients. Both sides minimise Pleura's own fitness function, with a
population of 30 and the same number of evaluations, none of them cached. The first ratio is of whole
searches. It also reflects that Pleura asks for a population in one call, and that small subsets are cheaper
to score, so the second leaves out all the time spent inside the fitness function.
"""

import sys
import time

import numpy as np
from mealpy import WOA, FloatVar
from threadpoolctl import threadpool_limits

from pleura.jobs.features import features
from pleura.radiomics.features import FAMILIES
from pleura.radiomics.fitness import Fitness
from pleura.radiomics.optimisers import minimise

EVALUATIONS, POPULATION, SEEDS = 6000, 30, 20


def mealpy(function, count, seed):
    problem = {
        "obj_func": lambda point: function(point[None])[0],
        "bounds": FloatVar(lb=np.zeros(count), ub=np.ones(count)),
        "minmax": "min",
        "log_to": None,
    }
    search = WOA.OriginalWOA(epoch=EVALUATIONS // POPULATION - 1, pop_size=POPULATION)
    return search.solve(problem, seed=seed).target.fitness


def pleura(method):
    def search(function, count, seed):
        box = np.zeros(count), np.ones(count)
        found = minimise(function, *box, method, evaluations=EVALUATIONS, seed=seed, population=POPULATION)
        return found.convergence[-1]

    return search


def measured(search, fitness, count, seed):
    """The best fitness, the evaluations, the seconds in all, and those outside the fitness function."""
    start = time.process_time()
    best = search(fitness, count, seed)
    seconds = time.process_time() - start

    answers = []  # a seeded search asks the same again, so its answers can be played back at no cost

    def record(points):
        answers.append(fitness(points))
        return answers[-1]

    search(record, count, seed)
    replay, start = iter(answers), time.process_time()
    assert search(lambda _: next(replay), count, seed) == best
    return best, sum(map(len, answers)), seconds, time.process_time() - start


def main(table):
    rows = [row for row in features(table).rows if row["status"] == "ok"]
    values = np.array([[row[key] for key in row if key.split("_")[0] in FAMILIES] for row in rows])
    names, patients = (np.array([row[key] for row in rows]) for key in ("label", "patient"))
    labels, count = (names[:, None] == np.unique(names)).astype(float), values.shape[1]
    searches = {"mealpy WOA": mealpy, "pleura WOA": pleura("woa"), "pleura WBFO": pleura("wbfo")}

    runs = []
    for seed in range(SEEDS):
        fitness = Fitness(values, labels, patients, seed)
        fitness(np.ones((1, count)))  # compiles it
        runs.append([measured(search, fitness, count, seed) for search in searches.values()])
    means, errors = np.mean(runs, axis=0), np.std(runs, axis=0, ddof=1) / SEEDS**0.5
    print(f"{len(rows):,} rows, {count} features; means of {SEEDS} seeds")
    for name, (best, evaluations, seconds, own), error in zip(searches, means, errors[:, 0], strict=True):
        print(
            f"{name}: fitness {best:.4f} +- {error:.4f} after {evaluations:,.0f} evaluations, "
            f"{1000 * seconds:.0f} ms, {means[0, 2] / seconds:.1f}x; "
            f"the optimiser alone {1000 * own:.0f} ms, {means[0, 3] / own:.1f}x"
        )


if __name__ == "__main__":
    with threadpool_limits(1):
        main(*sys.argv[1:])
