"""How well outlines match the masks in the data."""

from typing import Any, NamedTuple

import numpy as np

from pleura.datasets.manifest import Manifest, Rows
from pleura.evaluation.bootstrap import Bootstrap, estimate, ratio
from pleura.imaging.image import UnreadableError
from pleura.inference.results import Outline
from pleura.parallel import thread_map
from pleura.radiomics.grids import read_grid
from pleura.radiomics.masks import read_mask
from pleura.radiomics.segmentation import Mask, enclosed
from pleura.wording import count, figure, interval

HIT = 0.3  # the Dice at which a lesion counts as found


class Overlap(NamedTuple):
    dice: float = np.nan
    """NaN where the row has no mask, or an empty or unusable one."""
    fault: str | None = None


def mask_of(manifest: Manifest, row: int) -> Mask:
    """Raises `UnreadableError` where it does not lie on its image."""
    return read_mask(manifest.details["mask"][row], read_grid(manifest.paths[row]))


def overlaps(manifest: Manifest, outlines: list[list[Outline]]) -> list[Overlap]:
    def overlap(row: int) -> Overlap:
        if not manifest.details["mask"][row]:
            return Overlap()
        try:
            truth = mask_of(manifest, row)
        except UnreadableError as error:
            return Overlap(fault=str(error))
        found = enclosed([np.array(outline.points, np.int32) for outline in outlines[row]], truth.shape)
        return Overlap(2 * (found & truth).sum() / (found.sum() + truth.sum())) if truth.any() else Overlap()

    return list(thread_map(overlap, range(len(manifest))))


def outline_metrics(manifest: Manifest, outlines: list[list[Outline]], groups: Rows) -> dict[str, Any]:
    """Means over the images whose mask marks a lesion. One with no outline has a Dice of 0."""
    scored = overlaps(manifest, outlines)
    dice, bootstrap = np.array([one.dice for one in scored]), Bootstrap(groups)
    marked = ~np.isnan(dice)
    means = {"dice": np.nan_to_num(dice), "hit_rate": dice >= HIT, "empty": [not own for own in outlines]}
    return {
        "images": int(marked.sum()),
        "unusable_masks": sum(bool(one.fault) for one in scored),
        **{
            name: estimate(ratio(bootstrap.sums(marked * values)[0], bootstrap.sums(marked)[0]))._asdict()
            for name, values in means.items()
        },
    }


def outline_summary(figures: dict[str, Any]) -> str:
    dice, hits = (
        f"{figure(own['value'])} ({interval(own)})" for own in (figures["dice"], figures["hit_rate"])
    )
    summary = (
        f"Outlines against {count(figures['images'], 'mask')}: Dice {dice}; "
        f"hit rate {hits}, where a hit is a Dice of {HIT} or more."
        if figures["images"]
        else "No mask marks a lesion, so the outlines are not scored."
    )
    if unusable := figures["unusable_masks"]:
        summary += f" Left out: {count(unusable, 'mask')} that cannot be read or laid on the image."
    return summary
