"""What a run's model is compared with on the test patients."""

from dataclasses import replace

import numpy as np

from pleura.datasets.checks.shortcuts import origin_baselines
from pleura.evaluation.calibration import calibrate
from pleura.evaluation.metrics import Scores
from pleura.training.fitting import Fitted, Task


def rival_scores(fitted: Fitted, task: Task, threshold: str) -> dict[str, Scores]:
    """The recipe's own rivals, calibrated as the model is, and guesses from source or modality alone."""
    validation, test = task.validation.films.manifest, task.test.films.manifest
    classes, scores = list(test.classes), {}
    for name, rival in fitted.rivals.items():
        calibration = calibrate(
            rival.validation,
            validation.labels,
            task.validation.groups,
            exclusive=test.exclusive,
            threshold=threshold,
        )
        # It may call whatever the model may, or a rival that is unsure on validation would score nothing.
        calibration = replace(
            calibration, reliable=np.logical_or(calibration.reliable, fitted.calibration.reliable).tolist()
        )
        probabilities, _, positive = calibration.decide(rival.test)
        scores[name] = Scores(
            classes, calibration.reliable, test.labels, probabilities, positive, test.exclusive
        )
    for cue, lift in origin_baselines(task.training.films, task.test.films).items():
        positive = (
            np.arange(len(classes)) == lift.argmax(axis=1, keepdims=True) if test.exclusive else lift > 0
        )
        scores[f"{cue.capitalize()} alone"] = Scores(
            classes, [True] * len(classes), test.labels, lift.astype(float), positive, test.exclusive
        )
    return scores
