"""From an image to its lesion and that lesion's features, in training and prediction alike."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pleura.engine import Engine
from pleura.imaging.canvas import Pixels
from pleura.imaging.image import Image
from pleura.radiomics.features import FeatureSettings, extract
from pleura.radiomics.filters import denoise
from pleura.radiomics.frames import AIR, Frame, Framing, Plane
from pleura.radiomics.segmentation import (
    Lesion,
    Mask,
    at_centre,
    dilated,
    filled,
    find_lungs,
    lesion_in_crop,
    lesion_in_slice,
    regions,
)

SIZE, CALCIFIED = "shape_area", "calcified_share"
CALCIUM = 200  # HU
RIM_MM = 4
LEAST_PEAK = 0.1  # a segmenter that is nowhere surer than this has found nothing
OF_LESION = FeatureSettings(bin_width=25, bin_start=AIR)
OF_SURROUNDINGS = replace(OF_LESION, families=("firstorder",))


class Survey(NamedTuple):
    lesion: Lesion
    """In the image's own pixels."""
    features: NDArray[np.float64]
    """In the order of `Surveyor.names`; NaN for a region that is empty."""
    view: Pixels
    """(2, side, side): the frame as networks take it, and the lesion's mask on it."""


@dataclass(frozen=True)
class Surveyor:
    framing: Framing
    filter: str
    """The threshold segmenter and the features see the frame through it."""
    surroundings: bool
    """Whether to measure the rim around the lesion too, and in a slice the lungs."""
    segmenter: Engine | None = None
    """Without one, lesions are found by threshold and morphology."""

    def __call__(self, image: Image) -> Survey:
        frame = self.framing(image)
        hu = denoise(frame.hu, self.filter)
        lungs = find_lungs(hu, frame.pixel_mm) if self.framing.layout == "slice" else None
        if self.segmenter:
            lesion, degree = self._learned(frame, self.segmenter)
        else:
            lesion = (
                lesion_in_crop(hu, frame.pixel_mm)
                if lungs is None
                else lesion_in_slice(hu, lungs, frame.pixel_mm)
            )
            degree = lesion.mask.astype(np.float32)
        measured = self._measure(hu, frame.pixel_mm, lesion.mask, lungs)
        features = np.array([measured.get(name, np.nan) for name in self.names])
        own = frame.to_image(degree)
        # A speck of the frame may cover less than half of any pixel of a coarser image.
        mask = (own > 0) & (own >= min(0.5, own.max()))
        return Survey(Lesion(mask, lesion.reason), features, np.stack([frame.pixels, lesion.mask]))

    @cached_property
    def names(self) -> list[str]:
        spot = np.pad(np.ones((2, 2), bool), 1)
        return list(
            self._measure(spot.astype(np.float32), 1, spot, spot if self.framing.layout == "slice" else None)
        )

    def _learned(self, frame: Frame, segmenter: Engine) -> tuple[Lesion, Plane]:
        """The lesion, and a plane that crosses 0.5 at its edge, for a finer outline in the image."""
        [likelihood] = segmenter(frame.pixels[None, None])
        likelihood = likelihood * (frame.from_image(np.ones(frame.shape)) > 0)
        if likelihood.max() < LEAST_PEAK:
            return Lesion.none(likelihood, "the segmenter sees no lesion"), np.zeros_like(likelihood)
        likelihood /= likelihood.max()
        if self.framing.layout == "crop":
            lesion = at_centre(likelihood > 0.5, frame.pixel_mm)
        else:
            lesion = Lesion(
                filled(max(regions(likelihood > 0.5), key=lambda part: (likelihood[part] ** 4).sum()))
            )
        edge = np.minimum(likelihood, 0.49) * dilated(lesion.mask, 1.5)
        return lesion, np.where(lesion.mask, np.maximum(likelihood, 0.51), edge)

    def _measure(self, hu: Plane, pixel_mm: float, lesion: Mask, lungs: Mask | None) -> dict[str, float]:
        wanted = [("", lesion, OF_LESION)]
        if self.surroundings:
            wanted.append(("rim_", dilated(lesion, max(RIM_MM / pixel_mm, 1)) & ~lesion, OF_SURROUNDINGS))
            wanted += [] if lungs is None else [("lungs_", lungs, OF_SURROUNDINGS)]
        features = {
            prefix + name: value
            for prefix, region, settings in wanted
            if region.any()
            for name, value in extract(hu, region, (pixel_mm, pixel_mm), settings).items()
        }
        return features | ({CALCIFIED: float((hu[lesion] > CALCIUM).mean())} if lesion.any() else {})


def shows_whole_chest(image: Image) -> bool:
    """As a slice does and a crop does not: lungs, with the body around them."""
    frame = Framing("slice", 128)(image)
    return bool(find_lungs(denoise(frame.hu, "median"), frame.pixel_mm).mean() > 0.02)
