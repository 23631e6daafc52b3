"""A network's coarse class map, laid over the file's own pixels, and the boxes around its peaks."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from pleura.imaging.canvas import Pixels, Rect, stretch

WIDE, TIGHT = 60, 180  # Z-Net's thresholds on the map scaled to 0..255
BOXING_SIDE = 224  # boxes are found at this resolution: far finer than any class map


class Box(NamedTuple):
    """In the file's own pixels, from its top left corner."""

    x: int
    y: int
    width: int
    height: int
    score: float
    """The mean heat of the boxed region, 0..1."""
    level: int
    """The region is where the heat map, in 0..255, exceeds this."""


class Sizing(NamedTuple):
    """A box's width, as a share of the image's, becomes `across * width ** trust`; its height likewise."""

    trust: float = 1
    across: float = 1
    down: float = 1

    def resized(self, boxes: NDArray[np.float64]) -> NDArray[np.float64]:
        """About their centres, and within the image. Each is x, y, width, height, in shares of its sides."""
        centres = boxes[..., :2] + boxes[..., 2:] / 2
        reach = (self.across, self.down) * boxes[..., 2:] ** self.trust / 2
        start, end = (centres - reach).clip(0), (centres + reach).clip(max=1)
        return np.concatenate([start, end - start], axis=-1)


@dataclass(frozen=True, eq=False)
class HeatMap:
    values: NDArray[np.float32]
    """The network's map. Higher means more evidence."""
    view: Rect
    """What the values cover, in the file's pixels."""
    width: int
    height: int
    turns: int = 0
    """Quarter turns from the upright image to the file's."""
    boxed: NDArray[np.float32] | None = None
    """What boxes are drawn around, where a rule makes that differ from the values."""
    sizing: Sizing | None = None
    """For its tight boxes."""

    def pixels(self, longest_side: int | None = None) -> Pixels:
        """The map in 0..255, at the file's size or a given one; 0 where the network did not look."""
        width, height = fitted(self.width, self.height, longest_side or max(self.width, self.height))
        across, down = width / self.width, height / self.height
        left, top = max(round(self.view.x * across), 0), max(round(self.view.y * down), 0)
        right = min(round((self.view.x + self.view.width) * across), width)
        bottom = min(round((self.view.y + self.view.height) * down), height)

        smooth = cv2.resize(self.values, (BOXING_SIDE // 2,) * 2, interpolation=cv2.INTER_CUBIC)
        step_x, step_y = len(smooth) / (self.view.width * across), len(smooth) / (self.view.height * down)
        to_map = [  # from the centre of a pixel to its place among the centres of the map's cells
            [step_x, 0, (left + 0.5 - self.view.x * across) * step_x - 0.5],
            [0, step_y, (top + 0.5 - self.view.y * down) * step_y - 0.5],
        ]
        heat = np.zeros((height, width), np.uint8)
        heat[top:bottom, left:right] = stretch(
            cv2.warpAffine(
                smooth,
                np.array(to_map),
                (right - left, bottom - top),
                flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
                borderMode=cv2.BORDER_REPLICATE,
            )
        )
        return heat

    def boxes(self) -> list[Box]:
        """A box around each connected region above each of the two levels, best first."""
        heat = (self if self.boxed is None else replace(self, values=self.boxed)).pixels(BOXING_SIDE)
        scale = np.array([self.width / heat.shape[1], self.height / heat.shape[0]])
        boxes = []
        for level in (TIGHT, WIDE):
            above = (heat > level).view(np.uint8)
            for outline in cv2.findContours(above, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
                x, y, width, height = cv2.boundingRect(outline)
                region = cv2.drawContours(np.zeros_like(heat), [outline], 0, [1], cv2.FILLED)
                if self.boxed is not None and not cv2.minMaxLoc(heat, region)[1] > TIGHT:
                    continue  # a fine map has many faint specks
                score = cv2.mean(heat, cv2.bitwise_and(region, above))[0] / 255
                if self.sizing and level == TIGHT:
                    sides = np.tile(heat.shape[::-1], 2)
                    x, y, width, height = self.sizing.resized((x, y, width, height) / sides) * sides
                left, top = map(int, np.floor(scale * (x, y) + 1e-6))
                right, bottom = map(int, np.ceil(scale * (x + width, y + height) - 1e-6))
                boxes.append(Box(left, top, right - left, bottom - top, round(score, 3), level))
        return sorted(boxes, key=lambda box: -box.score)

    def to_dict(self) -> dict[str, Any]:
        view = {name: round(value, 2) for name, value in self.view._asdict().items()}
        return {**view, "values": self.values.astype(np.float64).round(3).tolist()}


def fitted(width: int, height: int, longest_side: int) -> tuple[int, int]:
    scale = longest_side / max(width, height)
    return max(round(width * scale), 1), max(round(height * scale), 1)
