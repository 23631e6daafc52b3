import cv2
import numpy as np
import pytest

from pleura.imaging.image import Image
from pleura.inference.heatmaps import TIGHT, WIDE, HeatMap
from pleura.preprocessing.chain import Preprocessing


def heatmap_of(pixels, preprocessing):
    """The map of a network that answers with its input."""
    height, width = pixels.shape
    seen = preprocessing.network_input(preprocessing(Image(pixels)).pixels)
    values = cv2.resize(seen.astype(np.float32), (56, 56), interpolation=cv2.INTER_AREA)
    return HeatMap(values, preprocessing.field_of_view(width, height), width, height)


@pytest.mark.parametrize("margin", [0, 16])
@pytest.mark.parametrize(("width", "height"), [(1024, 1024), (2500, 1200), (901, 2048), (150, 120)])
def test_boxes_and_heat_lie_in_the_files_own_pixels(width, height, margin):
    pixels = np.zeros((height, width), np.uint8)
    x, y, wide, high = int(0.6 * width), int(0.2 * height), int(0.25 * width), int(0.2 * height)
    pixels[y : y + high, x : x + wide] = 255
    heatmap = heatmap_of(pixels, Preprocessing(224, margin))
    tight, loose = heatmap.boxes()
    assert (tight.level, loose.level) == (TIGHT, WIDE)
    assert tight[:4] == pytest.approx((x, y, wide, high), abs=max(width, height) / 56)
    heat = heatmap.pixels()
    assert heat.shape == (height, width)
    centre = np.argwhere(heat > 128).mean(axis=0) + 0.5
    assert centre == pytest.approx((y + high / 2, x + wide / 2), abs=max(width, height) / 300)


def test_each_region_gets_a_box_and_the_hottest_comes_first():
    pixels = np.zeros((400, 400), np.uint8)
    pixels[40:120, 40:120], pixels[280:360, 280:360], pixels[40:120, 280:360] = 220, 255, 110
    boxes = heatmap_of(pixels, Preprocessing()).boxes()
    assert [(box.x > 200, box.y > 200) for box in boxes if box.level == TIGHT] == [
        (True, True),
        (False, False),
    ]
    assert len(boxes) == 5
    assert boxes[0].level == TIGHT


def test_a_flat_map_has_no_box():
    assert heatmap_of(np.zeros((50, 50), np.uint8), Preprocessing()).boxes() == []


@pytest.mark.parametrize("shape", [(1, 5000), (5000, 1), (2, 2)])
def test_boxes_stay_inside_slivers(shape):
    pixels = np.linspace(0, 255, np.prod(shape)).reshape(shape).astype(np.uint8)
    boxes = heatmap_of(pixels, Preprocessing()).boxes()
    assert boxes
    assert all(0 <= b.x < b.x + b.width <= shape[1] and 0 <= b.y < b.y + b.height <= shape[0] for b in boxes)
