"""From trained weights to a calibrated graph, taking only the shortcuts in precision that keep its scores."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from pleura.datasets.cache import Films
from pleura.datasets.manifest import Rows, evenly
from pleura.engine import FULL_PRECISION, MIXED, Engine, reduced_precisions, workers
from pleura.errors import PleuraError
from pleura.evaluation.calibration import calibrate
from pleura.evaluation.metrics import mean_auroc
from pleura.imaging.canvas import Pixels
from pleura.inference.decisions import Calibration, Floats
from pleura.networks.classifier import Classifier
from pleura.networks.winograd import with_winograd
from pleura.parallel import thread_map
from pleura.progress import say, track
from pleura.recipes.neural import NeuralRecipe
from pleura.training.convnext import without_permutes
from pleura.training.export import export

MOST_AUROC_GAP = 0.002
HEADROOM = 0.75  # the limits must hold on other films too, and more films show a larger worst gap
CHECKED_FILMS = 1024
ROUNDING = 0.01  # of the largest logit
MANY_WEIGHTS = 14_000_000  # more than these are stored in int8, if they bear it


@dataclass(frozen=True)
class Shipped:
    graph: bytes
    calibration: Calibration
    checks: dict[str, dict[str, Any]]
    """For each precision that was tried, its gaps from the float32 torch network."""
    logits: Floats | None = None
    """Of every validation image, in float32."""

    @property
    def precisions(self) -> list[str]:
        return [name for name, check in self.checks.items() if check["passed"] and name != FULL_PRECISION]


def ship(network: Classifier, validation: Films, patients: Rows, recipe: NeuralRecipe) -> Shipped:
    say("Exporting and calibrating")
    network.eval()
    labels, size = validation.manifest.labels, validation.preprocessing.size
    checked = evenly(len(validation), CHECKED_FILMS)
    sample = validation.take(checked)
    with torch.no_grad():
        reference = _logits((network(torch.tensor(one)) for one in _inputs(sample)), "Checking", len(sample))

    exclusive, quick = validation.manifest.exclusive, with_winograd(network)
    without_permutes(quick)
    large = sum(weights.numel() for weights in network.parameters()) > MANY_WEIGHTS
    for halve, quarter in [(True, True)] * large + [(True, False), (False, False)]:
        graph = export(quick, (1, 1, size, size), network.head.outputs, halve=halve, quarter=quarter)
        full = _engine_logits(graph, FULL_PRECISION, validation)
        calibration = calibrate(full, labels, patients, exclusive=exclusive, threshold=recipe.threshold)
        checks = {FULL_PRECISION: agreement(full[checked], reference, sample, calibration, recipe.tolerance)}
        gap = np.abs(full[checked] - reference).max()
        # Where a network has learned little, float32's own rounding can reorder its nearly equal scores.
        if checks[FULL_PRECISION]["passed"] or (
            not halve and gap <= ROUNDING * max(np.abs(reference).max(), 1)
        ):
            break
    else:
        raise PleuraError(
            f"The exported network's logits differ from the trained one's by up to {gap:.3g}, so no model "
            "was written. The backbone may have a layer that does not export; try another."
        )

    for name in reduced_precisions():
        if name == MIXED and checks["bf16"]["passed"]:  # which the same CPUs have, and is faster
            continue
        logits = _engine_logits(graph, name, sample)
        check = checks[name] = agreement(logits, reference, sample, calibration, recipe.tolerance)
        if not check["passed"]:
            gaps = f"probabilities by up to {check['probability_gap']:.3f}, AUROC by {check['auroc_gap']:.4f}"
            say(f"It will not predict in {name}, which moves {gaps}")
    return Shipped(graph, calibration, checks, full)


def agreement(
    logits: Floats, reference: Floats, films: Films, calibration: Calibration, tolerance: float
) -> dict[str, Any]:
    ours, theirs = (np.nan_to_num(calibration.decide(one).probabilities) for one in (logits, reference))
    probability_gap = float(np.abs(ours - theirs).max())
    auroc_gap = abs(mean_auroc(films.manifest.labels, ours) - mean_auroc(films.manifest.labels, theirs))
    passed = probability_gap <= HEADROOM * tolerance and auroc_gap <= HEADROOM * MOST_AUROC_GAP
    return {"probability_gap": probability_gap, "auroc_gap": auroc_gap, "passed": passed}


def _engine_logits(graph: bytes, precision: str, films: Films) -> Floats:
    outputs = thread_map(Engine(graph, precision), _inputs(films), workers())
    return _logits(outputs, f"Scoring in {precision}", len(films))


def _inputs(films: Films) -> Iterator[Pixels]:
    return (films.preprocessing.network_input(films.enhanced([row]))[None] for row in range(len(films)))


def _logits(outputs: Iterable[Any], description: str, total: int) -> Floats:
    return np.array([logits[0].tolist() for logits, *_ in track(outputs, description, total)])
