"""The methods with which the dual graph paper compares itself, and lesion size alone."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.base import clone

from pleura.imaging.canvas import resize
from pleura.networks.small_cnn import SmallCNN
from pleura.radiomics.frames import Framing
from pleura.training.fitting import Rival, Task
from pleura.training.hardware import mixed_precision
from pleura.training.losses import named_loss
from pleura.training.segmenter import regraded, warped
from pleura.training.steps import train_steps
from pleura.training.surveying import each_image

Array = NDArray[Any]

MOST_ROWS = 10_000  # an SVM's time grows faster than their square
CNN_SIDE, CNN_BATCH, CNN_EPOCHS, CNN_MOST_STEPS = 64, 32, 30, 3000


def classical(estimator: Any, features: list[Array], labels: Array) -> Rival:
    """A scikit-learn classifier, each class against the rest, on training, validation and test features."""
    training, *held_out = features
    logits = [np.zeros((len(part), labels.shape[1])) for part in held_out]
    for column, truth in enumerate(labels.T):
        rows = np.random.default_rng(0).permutation(np.flatnonzero(~np.isnan(truth)))[:MOST_ROWS]
        if len(set(truth[rows])) == 2:
            fitted = clone(estimator).fit(training[rows], truth[rows])
            for own, part in zip(logits, held_out, strict=True):
                own[:, column] = fitted.decision_function(part)
    return Rival(*logits)


def small_cnn(task: Task, framing: Framing) -> Rival:
    """From the frames themselves, with no segmentation."""
    manifests = [part.films.manifest for part in (task.training, task.validation, task.test)]
    training, *held_out = (
        torch.tensor(
            np.array(
                list(
                    each_image(lambda image: resize(framing(image).pixels, CNN_SIDE, CNN_SIDE), own, "Frames")
                )
            )
        )[:, None]
        for own in manifests
    )
    labels, device = torch.tensor(manifests[0].labels), task.device
    network = SmallCNN(labels.shape[1]).to(device)

    def loss(_: int) -> torch.Tensor:
        rows = torch.randint(len(labels), (CNN_BATCH,))
        images = regraded(warped(training[rows].to(device).float(), CNN_SIDE))
        with mixed_precision(device):
            logits = network(images)
        return named_loss("weighted", logits, labels[rows].to(device), exclusive=manifests[0].exclusive)

    train_steps(
        network, loss, min(CNN_EPOCHS * len(labels) // CNN_BATCH + 10, CNN_MOST_STEPS), "CNN", lr=4e-3
    )
    with torch.no_grad():
        logits = (torch.cat([network(batch.to(device)) for batch in part.split(256)]) for part in held_out)
        return Rival(*(own.cpu().double().numpy() for own in logits))
