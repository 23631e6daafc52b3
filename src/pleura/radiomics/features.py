"""One region's radiomics features. docs/radiomics.md defines them."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from pleura.errors import PleuraError
from pleura.radiomics.filters import FILTERS, denoise
from pleura.radiomics.intensity import first_order, hog
from pleura.radiomics.shape import shape

FAMILIES = ("firstorder", "shape", "glcm", "glrlm", "hog")
MAX_LEVELS = 4096


@dataclass(frozen=True)
class FeatureSettings:
    """`FeatureSettings(**asdict(settings))` gives them back, through JSON too."""

    bin_count: int = 32
    """Grey levels between the region's lowest and highest value, unless `bin_width` is set."""
    bin_width: float | None = None
    bin_start: float | None = None
    """Where the first bin of `bin_width` begins. By default, at the region's lowest value."""
    aggregation: str = "2d"
    """A volume's texture is averaged over 4 directions in each slice ("2d"), or over 13 ("3d")."""
    filter: str = "none"
    families: tuple[str, ...] = FAMILIES

    def __post_init__(self) -> None:
        object.__setattr__(self, "families", tuple(self.families))
        width, start = self.bin_width, self.bin_start
        rules = {
            "bin_count": (self.bin_count in range(2, MAX_LEVELS + 1), f"a whole number, 2 to {MAX_LEVELS}"),
            "bin_width": (width is None or 0 < width < math.inf, "above 0"),
            "bin_start": (start is None or (width and math.isfinite(start)), "a number, with bin_width set"),
            "aggregation": (self.aggregation in ("2d", "3d"), "2d or 3d"),
            "filter": (self.filter in FILTERS, f"one of {', '.join(FILTERS)}"),
            "families": (set() < set(self.families) <= set(FAMILIES), f"some of {','.join(FAMILIES)}"),
        }
        for key, (holds, wanted) in rules.items():
            if not holds:
                raise PleuraError(f"Wrong setting. {key}={getattr(self, key)}: it must be {wanted}")

    @classmethod
    def configured(cls, settings: Mapping[str, Any]) -> Self:
        """These settings, which may be text, over the defaults."""
        parsers: dict[str, Any] = {"bin_count": int, "bin_width": float, "bin_start": float}
        parsers["families"] = lambda text: text.replace(",", " ").split()
        known, parsed = [field.name for field in fields(cls)], {}
        for key, value in settings.items():
            if key not in known:
                raise PleuraError(f"There is no setting {key!r}. There are: {', '.join(known)}")
            try:
                parsed[key] = parsers.get(key, str)(value.lower()) if isinstance(value, str) else value
            except ValueError:
                kind = "whole number" if key == "bin_count" else "number"
                raise PleuraError(f"Wrong setting. {key}={value}: it must be a {kind}") from None
        if parsed.get("bin_width") and "bin_count" in parsed:
            raise PleuraError("Wrong setting. Give bin_count or bin_width, not both")
        return cls(**parsed)


def extract(
    values: NDArray[Any],
    mask: NDArray[Any],
    spacing: Sequence[float] | float | None = None,
    settings: FeatureSettings = FeatureSettings(),
) -> dict[str, float]:
    """The features of an image or volume where `mask` is set, all finite, by `family_name`.

    `spacing` is in millimetres, in the order of the array's axes: (slices,) rows, columns. One number stands
    for every axis. Without it, sizes are in pixels.
    """
    from pleura.radiomics.texture import texture

    if values.shape != mask.shape or values.ndim not in (2, 3):
        raise PleuraError(f"the image {values.shape} and mask {mask.shape} must have one shape, in 2D or 3D")
    steps = np.array(1 if spacing is None else spacing, float)
    steps = steps if steps.ndim else steps.repeat(mask.ndim)
    if steps.shape != (mask.ndim,) or not all(0 < step < math.inf for step in steps):
        raise PleuraError(f"the spacing {spacing} must be {mask.ndim} numbers above 0, or one for all axes")
    near, inside = _surroundings(values, mask.astype(bool, copy=False), settings.filter)
    region = near[inside].astype(np.float64)
    levels = _grey_levels(region, settings)

    wanted, found = settings.families, {}
    if "firstorder" in wanted:
        found["firstorder"] = first_order(region, levels)
    if "shape" in wanted:
        found["shape"] = shape(inside if mask.ndim == 3 else inside[0], steps)
    if "glcm" in wanted or "glrlm" in wanted:
        across_slices = mask.ndim == 3 and settings.aggregation == "3d"
        found["glcm"], found["glrlm"] = texture(levels, inside, across_slices=across_slices)
    if "hog" in wanted:
        found["hog"] = hog(near, inside, steps)
    return {
        f"{family}_{name}": float(value)
        for family in FAMILIES
        if family in wanted
        for name, value in found[family].items()
    }


def _surroundings(values: NDArray[Any], mask: NDArray[Any], kind: str) -> tuple[NDArray[Any], NDArray[Any]]:
    """The filtered values and the mask, as 3D, in the region's box with a pixel around it in each slice."""
    if mask.ndim == 2:
        values, mask = values[None], mask[None]
    if not len(filled := np.flatnonzero(mask.any(axis=(1, 2)))):
        raise PleuraError("the mask is empty")
    values, mask = values[filled[0] : filled[-1] + 1], mask[filled[0] : filled[-1] + 1]
    if kind != "none":
        values = np.stack([denoise(plane, kind) for plane in values])
    shadow = np.asarray(mask.any(axis=0))
    rows, columns = np.flatnonzero(shadow.any(axis=1)), np.flatnonzero(shadow.any(axis=0))
    box = np.s_[:, max(rows[0] - 1, 0) : rows[-1] + 2, max(columns[0] - 1, 0) : columns[-1] + 2]
    return values[box], mask[box]


def _grey_levels(region: NDArray[np.float64], settings: FeatureSettings) -> NDArray[np.uint16]:
    """IBSI's discretisation, from 1 up."""
    low, high = float(region.min()), float(region.max())
    if not math.isfinite(high - low):
        raise PleuraError("the region holds NaN or infinite values")
    if width := settings.bin_width:
        start = low if settings.bin_start is None else settings.bin_start
        if (high - start) / width >= MAX_LEVELS:
            raise PleuraError(f"bin_width={width:g} gives more than {MAX_LEVELS:,} grey levels; raise it")
        bins = np.maximum((region - start) / width, 0)
    elif low == high or (high - low < settings.bin_count and not (region % 1).any()):
        bins = region - low  # finer bins would leave gaps between whole numbers
    else:
        bins = region - low
        bins *= settings.bin_count
        bins /= high - low
        bins[bins >= settings.bin_count] = settings.bin_count - 1
    return bins.astype(np.uint16) + np.uint16(1)
