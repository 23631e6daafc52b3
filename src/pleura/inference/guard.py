"""The input guard: is this the kind of image that the model was trained on, and the right way round?

A small network was taught to tell the eight poses of the training images (four turns, positive or negative)
from each other and from junk. It is shown an input in all eight. Only an image of the kind that it knows
gets eight answers that agree with each other, and they say how the image lies.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pleura.engine import Engine
from pleura.imaging.canvas import Canvas, Pixels, resize, stretch

THUMBNAIL_SIDE = 48
LEAST_FIT_TO_CORRECT = -0.15  # turning or inverting an image takes more certainty than letting it through
SCANNERS = {"xray": "an X-ray", "ct": "a CT image", "mr": "an MR image", "ultrasound": "an ultrasound image"}


class Pose(NamedTuple):
    negative: bool = False
    turns: int = 0
    """Quarter turns anticlockwise."""

    def apply(self, pixels: Pixels) -> Pixels:
        return np.rot90(~pixels if self.negative else pixels, self.turns)

    def undo(self, canvas: Canvas) -> Canvas:
        """The canvas of the image as it should have been."""
        if self.negative:
            canvas = replace(canvas, pixels=canvas.pixels.copy())
            np.invert(canvas.film, out=canvas.film)  # the padding stays black
        if self.turns % 2:
            canvas = replace(canvas, width=canvas.height, height=canvas.width, aspect=1 / canvas.aspect)
        return replace(canvas, pixels=np.rot90(canvas.pixels, -self.turns))

    def __str__(self) -> str:
        lie = ["", "sideways", "upside down", "sideways"][self.turns]
        return " and ".join(filter(None, ["a negative" * self.negative, lie]))


POSES = [Pose(negative, turns) for negative in (False, True) for turns in range(4)]
JUNK = len(POSES)  # the network's last output
# Row: the pose that an input has. Column: the pose applied to it. Entry: the pose that results.
_COMPOSED = np.array(
    [[POSES.index(Pose(a.negative != b.negative, (a.turns + b.turns) % 4)) for b in POSES] for a in POSES]
)


@dataclass(frozen=True)
class GuardRules:
    least_fit: float
    """Inputs that fit worse are refused."""
    knows_poses: bool
    """False where the training images have no one way up, as with nodule crops."""
    modalities: list[str]
    """Those of the training images; empty where they are unknown."""


class Verdict(NamedTuple):
    refusal: str | None = None
    pose: Pose = Pose()


class Guard:
    def __init__(self, graph: bytes, rules: GuardRules) -> None:
        """Without a graph, it refuses only other modalities and blank images."""
        self._engine = Engine(graph) if graph else None
        self._rules = rules

    def wrong_modality(self, modality: str | None) -> str | None:
        """The refusal, if a file states a modality that the model was not trained on."""
        known = self._rules.modalities
        if not (known and modality and modality in SCANNERS.keys() - known):
            return None
        kinds = " or ".join(SCANNERS[one] for one in known)
        return f"The file says that it is {SCANNERS[modality]}; the model takes {kinds}."

    def check(self, canvas: Canvas) -> Verdict:
        if refusal := self.wrong_modality(canvas.modality):
            return Verdict(refusal)
        if np.ptp(canvas.film) == 0:
            return Verdict("The image is blank.")
        if not self._engine:
            return Verdict()
        fits = self.fits(canvas)
        pose = POSES[fits.argmax()]
        if fits.max() < (self._rules.least_fit if pose == Pose() else LEAST_FIT_TO_CORRECT):
            return Verdict("The image does not look like those that the model was trained on.")
        return Verdict(pose=pose)

    def fits(self, canvas: Canvas) -> NDArray[np.float32]:
        """For each pose that the input might have, the mean log probability of the answers it implies."""
        assert self._engine
        small = thumbnail(canvas, THUMBNAIL_SIDE)
        [answers] = self._engine(np.stack([pose.apply(small) for pose in POSES])[:, None])
        if not self._rules.knows_poses:
            return np.asarray(np.logaddexp.reduce(answers[0, :JUNK], keepdims=True))
        return np.asarray(answers[np.arange(len(POSES)), _COMPOSED].mean(axis=1))


def thumbnail(canvas: Canvas, side: int) -> Pixels:
    return stretch(resize(canvas.film, side, side))
