"""The report's gallery of the worst errors."""

from pathlib import Path
from typing import Any

import cv2
import numpy as np

from pleura.classes import class_key
from pleura.evaluation.mistakes import Mistake, worst_mistakes
from pleura.evaluation.scoring import Evaluation
from pleura.imaging.image import UnreadableError
from pleura.imaging.reader import read_image
from pleura.reports.overlays import OUTLINE_COLOUR, film_picture, overlay
from pleura.reports.page import jpeg_uri

MOST_OF_A_KIND = 10
PICTURE_SIDE = 320


def mistake_gallery(evaluation: Evaluation) -> dict[str, list[dict[str, Any]]]:
    """For each kind of error that occurs, what the page shows of each. Only these images are read."""
    worst = worst_mistakes(evaluation.scores, evaluation.groups, MOST_OF_A_KIND)
    return {kind: [_shown(evaluation, one) for one in found] for kind, found in worst.items() if found}


def _shown(evaluation: Evaluation, mistake: Mistake) -> dict[str, Any]:
    film = evaluation.manifest.take(np.array([mistake.row]))
    try:
        picture = _picture(evaluation, mistake)
    except UnreadableError:
        picture = None
    return {
        "name": Path(film.paths[0]).name,
        "finding": evaluation.scores.classes[mistake.column],
        "score": float(evaluation.scores.probabilities[mistake]),
        "labels": film.label_texts()[0].replace("|", ", "),
        "picture": picture,
    }


def _picture(evaluation: Evaluation, mistake: Mistake) -> str:
    path, finding = evaluation.manifest.paths[mistake.row], evaluation.scores.classes[mistake.column]
    image = read_image(path)
    film = film_picture(image, PICTURE_SIDE)
    if evaluation.findings:
        picture = overlay(film, evaluation.findings(mistake.row)[mistake.column])
    else:
        picture = cv2.cvtColor(film, cv2.COLOR_GRAY2BGR)
    for box in evaluation.manifest.boxes.get(path, []):
        if class_key(box.finding) == class_key(finding) and "boxes_outside" not in evaluation.metrics:
            scaled = [round(length * film.shape[1] / image.width) for length in box[1:]]
            cv2.rectangle(picture, scaled, OUTLINE_COLOUR, 2)
    return jpeg_uri(picture)
