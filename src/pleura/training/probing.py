"""Whether two forms of a network are the same one."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn import functional

ROUNDING = 1e-3  # of the largest logit


def probe(size: int) -> torch.Tensor:
    """Two cloudy images with some grain, as a network takes them."""
    random = torch.Generator().manual_seed(0)
    clouds = functional.interpolate(torch.rand(2, 1, 6, 6, generator=random), size, mode="bilinear")
    return (240 * clouds + 15 * torch.rand(clouds.shape, generator=random)).to(torch.uint8)


def same_logits(ours: NDArray[Any], theirs: NDArray[Any]) -> bool:
    most = ROUNDING * np.abs(theirs).max(initial=1)
    return ours.shape == theirs.shape and bool((np.abs(ours - theirs) <= most).all())
