"""A calibration refitted to a site's patients, and what that is worth on patients outside the fit."""

from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.model_selection import StratifiedGroupKFold

from pleura.datasets.manifest import Rows
from pleura.evaluation.calibration import calibrate
from pleura.inference.decisions import Calibration, Decisions, Floats
from pleura.wording import FEW_PATIENTS

FOLDS = 5


@dataclass(frozen=True)
class Site:
    logits: Floats
    labels: NDArray[np.float32]
    """A column for each of the model's classes, with NaN where the site does not label it."""
    groups: Rows

    def take(self, rows: NDArray[Any]) -> "Site":
        return Site(self.logits[rows], self.labels[rows], self.groups[rows])

    def well_known(self) -> list[int]:
        """The classes that enough patients have, and enough have not."""
        return [
            at
            for at, truth in enumerate(self.labels.T)
            if min(len(set(self.groups[truth == outcome])) for outcome in (0, 1)) >= FEW_PATIENTS
        ]


def refitted(old: Calibration, site: Site, classes: list[int], threshold: str) -> Calibration:
    """The other classes stay as they were."""
    if old.exclusive:
        site = site.take((site.labels[:, classes] == 1).any(axis=1))
    logits, labels = site.logits[:, classes], site.labels[:, classes]
    fitted = calibrate(logits, labels, site.groups, exclusive=old.exclusive, threshold=threshold)
    columns = {name: np.array(values) for name, values in asdict(old).items() if name != "exclusive"}
    if old.exclusive:
        # All share one softmax, so the others keep their standing against the mean of the refitted ones.
        steeper = fitted.slopes[0] / old.slopes[classes[0]]
        ahead = columns["offsets"] - columns["offsets"][classes].mean()
        columns |= {
            "slopes": columns["slopes"] * steeper,
            "offsets": ahead * steeper + np.mean(fitted.offsets),
        }
        share = columns["thresholds"][classes].sum() / columns["thresholds"].sum()
        fitted = replace(fitted, thresholds=[share * one for one in fitted.thresholds])
    merged = {name: values.tolist() for name, values in columns.items()}
    for name, values in merged.items():
        for at, value in zip(classes, getattr(fitted, name), strict=True):
            values[at] = value
    return Calibration(old.exclusive, **merged)


def cross_fitted(old: Calibration, site: Site, classes: list[int], threshold: str) -> Decisions:
    """Each patient's, from a calibration that was fitted on the other folds' patients."""
    present = site.labels[:, classes] == 1
    rarest = np.where(present.any(axis=1), np.where(present, present.sum(axis=0), np.inf).argmin(axis=1), -1)
    rarest[np.bincount(rarest + 1)[rarest + 1] < FOLDS] = (
        np.bincount(rarest + 1).argmax() - 1
    )  # too few to deal
    shape = site.logits.shape
    decisions = Decisions(np.zeros(shape), np.zeros(shape), np.zeros(shape, bool))
    for fitting, held_out in StratifiedGroupKFold(FOLDS).split(rarest, rarest, site.groups):
        fold = refitted(old, site.take(fitting), classes, threshold)
        # Whether a class is assessed is decided once, on all the patients.
        fold = replace(fold, reliable=[True] * len(fold.reliable))
        for column, values in zip(decisions, fold.decide(site.logits[held_out]), strict=True):
            column[held_out] = values
    return decisions
