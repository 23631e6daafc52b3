"""The colour that each grey value is given."""

from functools import cache

import numpy as np

from pleura.imaging.canvas import Pixels


@cache
def palette(colours: str) -> Pixels:
    """(256, channels), red first."""
    if colours == "green-fire-blue":
        from cmap import Colormap

        return np.asarray(np.rint(Colormap("imagej:GreenFireBlue").lut(256)[:, :3] * 255), np.uint8)
    return np.arange(256, dtype=np.uint8)[:, None].repeat(3 if colours == "rgb" else 1, axis=1)
