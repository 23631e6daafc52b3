"""How like a nodule each candidate is: what the network makes of its sections, less what its shape denies."""

from typing import NamedTuple

import numpy as np

from pleura.engine import Engine, workers
from pleura.imaging.image import Volume
from pleura.inference.scan.candidates import Candidate
from pleura.inference.scan.views import view_weights, views
from pleura.parallel import thread_map
from pleura.progress import track

FREE_ESCAPE = 0.4  # about that of a ball on a vessel of half its width
LOGITS_AN_ESCAPE = 7  # a bare vessel loses 4
LOGITS_IF_BURIED = 30  # a bulge of the heart or the diaphragm, a sixth buried, loses 5
BULGES_MM = (8, 24)  # the patches teach the network about small ones only
LOGITS_IF_CUT = 3  # where the scan ends, the tip of a vessel or of the diaphragm looks like half a ball
NEARLY_AS_GOOD = 3  # logits


class Scored(NamedTuple):
    candidate: Candidate
    logit: float


def rank(engine: Engine, volume: Volume, candidates: list[Candidate]) -> list[Scored]:
    """Best first."""
    length = (len(volume.hu) - 1) * volume.spacing[0]

    def score(candidate: Candidate) -> Scored:
        centre, diameter, _, escape, buried = candidate
        [logits] = engine(views(volume, centre, diameter))
        vessel = LOGITS_AN_ESCAPE * max(escape - FREE_ESCAPE, 0)
        bulge = LOGITS_IF_BURIED * buried * np.interp(diameter, BULGES_MM, (0, 1))
        cut = LOGITS_IF_CUT * (min(centre[0], length - centre[0]) < diameter / 3)
        seen = view_weights(volume.spacing[0], diameter) @ logits[:, 0]
        return Scored(candidate, float(seen - vessel - bulge - cut))

    scored = track(thread_map(score, candidates, workers()), "Scoring candidates", len(candidates))
    return sorted(scored, key=lambda one: -one.logit)


def whole_of(part: Scored, ranked: list[Scored]) -> Candidate:
    """A lobe or core may outscore its nodule. Of the good candidates that hold it, the one that fits best."""
    holders = (
        other
        for other, logit in ranked
        if logit >= min(part.logit, max(part.logit - NEARLY_AS_GOOD, 0))
        and np.linalg.norm(other.centre - part.candidate.centre) <= other.diameter_mm / 2
    )
    return max(holders, key=lambda other: other.contrast)
