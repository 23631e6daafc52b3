from dataclasses import replace

import numpy as np
import pytest
from drawn_scans import AIR, LUNG, SOFT, Drawing, body_scan
from scipy import ndimage

from pleura.imaging.image import Volume
from pleura.inference.scan.candidates import find_candidates
from pleura.inference.scan.grid import Grid, blurred, dilated
from pleura.inference.scan.lungs import STEP_MM, find_lungs
from pleura.inference.scan.views import PLANES, sections, view_weights

COARSE = {"slice_mm": 5, "pixel": 2}


def volume_of(hu, spacing):
    return Volume(hu.astype(np.int16), np.diag([*spacing, 1.0])[[2, 1, 0, 3]])


def lung_test(scan):
    """Says whether a place, as the drawings give it, is in the lungs."""
    grid = Grid.of(scan, STEP_MM)
    lungs = find_lungs(grid)
    first = scan.position(0, 0, 0)[::-1] + grid.origin
    return lambda *place: lungs[*np.rint((place - first) / grid.step).astype(int)]


@pytest.mark.parametrize("spacing", [(0.6, 0.55, 0.55), (5, 0.9, 0.7), (2.5, 1.4, 1.4)])
def test_cells_and_sections_lie_where_their_millimetres_say(spacing):
    slopes = np.array([3, 5, -7])
    places = np.moveaxis(np.indices([round(60 / mm) for mm in spacing]), 0, -1) * spacing
    ramp = volume_of(np.rint(places @ slopes - 500), spacing)
    fine = Grid.of(ramp, 1, np.array([[9, 12, 7], [50, 52, 55]]))
    for grid in (fine, fine.halved(), Grid.of(ramp, 2)):
        assert grid.hu[8, 9, 10] == pytest.approx(
            (grid.origin + grid.step * np.array([8, 9, 10])) @ slopes - 500, abs=3
        )
    centre = np.array([30.0, 25, 35])
    corners = sections(ramp, centre, PLANES, 11, 2)[:, 0, -1]
    assert corners == pytest.approx((centre - 10 * PLANES[:, 0] + 10 * PLANES[:, 1]) @ slopes - 500, abs=1.5)


def test_filters_agree_with_scipy():
    values = np.random.default_rng(0).normal(size=(20, 24, 28)).astype(np.float32)
    assert blurred(values, 2) == pytest.approx(
        ndimage.gaussian_filter(values, 2, mode="mirror", truncate=3), abs=1e-5
    )
    points = values > 3.2
    distances, ball = ndimage.distance_transform_edt(~points), dilated(points, 6)
    assert ball[distances < 5.8].all()
    assert not ball[distances > 6.2].any()


def test_the_axial_view_counts_most_on_thick_slices():
    assert view_weights(0.6, 20) == pytest.approx(1 / 9, rel=0.01)
    assert view_weights(5, 5)[0] > 5 * view_weights(5, 5)[1]


def test_lungs_are_told_from_all_other_air():
    is_lung = lung_test(body_scan(**COARSE))
    assert all(is_lung(*place) for place in [(0, 0, -125), (0, 0, 125), (120, 0, 72), (-80, 55, 80)])
    others = {
        "windpipe": (150, 0, 0),
        "mouth": (215, -40, 0),
        "stomach": (-130, -25, 65),
        "table": (0, 150, 0),
        "armpit": (-20, 30, 172),
        "room": (0, -170, 0),
    }
    assert [name for name, place in others.items() if is_lung(*place)] == []


@pytest.mark.parametrize("padding", [-3024, -1024, 0])
def test_lungs_that_the_field_of_view_cuts_are_kept(padding):
    scan = body_scan(span=(-60, 60), width=220, **COARSE)
    is_lung = lung_test(replace(scan, hu=np.where(scan.hu == -3024, np.int16(padding), scan.hu)))
    assert all(is_lung(height, 0, side * 101) for height in (-30, 0, 50) for side in (-1, 1))
    assert not is_lung(0, 95, 95)


def test_emphysema_is_still_lung():
    scan = body_scan(span=(-60, 90), **COARSE)
    assert lung_test(replace(scan, hu=np.where(abs(scan.hu - LUNG) < 100, scan.hu - 105, scan.hu)))(0, 0, 125)


def test_a_ball_is_compact_and_a_vessel_is_not():
    drawing = Drawing(np.arange(-40, 40), 1, 160)
    drawing.egg((0, 0, 0), (1e5, 75, 75), SOFT)
    drawing.egg((0, 0, 0), (1e5, 55, 55), LUNG)
    drawing.tube((-60, -10, -30), (60, 10, -20), 4, SOFT)
    drawing.tube((0, 0, 20), (0, 0, 20), 4, SOFT)
    assert drawing.hu[0, 0, 0] == AIR
    scan = volume_of(drawing.hu, (1, 1, 1))
    grid = Grid.of(scan, STEP_MM)
    compact = [one for one in find_candidates(scan, grid, find_lungs(grid)) if one.escape < 0.5]
    assert all(np.linalg.norm(one.centre - (40, 79.5, 99.5)) < 4 for one in compact)
    assert max(compact, key=lambda one: one.contrast).diameter_mm == pytest.approx(8)
